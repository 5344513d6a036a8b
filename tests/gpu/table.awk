# Turns "name microseconds" lines into the closing table of tests/gpu/run.
$2 ~ /^[0-9.]+$/ { time[prefix $1] = $2 }

# The target is met if the other way takes at least `least` times as long.
function row(item, label, ours, other_label, other, least,    ratio, verdict) {
  ratio = time[ours] > 0 ? time[other] / time[ours] : 0
  verdict = ratio == 0 ? "not measured" : ratio >= least ? "met" : "MISSED"
  printf "%s  %-27s %8.1f  %-16s %8.1f %7.2fx %5.1fx  %s\n", item, label, time[ours], other_label, time[other], ratio,
    least, verdict
}

END {
  printf "   %-27s %8s  %-16s %8s %8s %6s\n", "Microseconds", "Baton", "Against", "", "Ratio", "Target"
  row(1, "Device to device, 64 MiB", "device", "cudaMemcpy", "cuda_memcpy", 0.9)
  row(1, "Device to device, 64 MiB", "device", "hand staging", "device_by_hand", 10)
  row(2, "Pinned to device, 16 MiB", "from_pinned", "hand staging", "from_pinned_by_hand", 2)
  row(2, "Device to pinned, 16 MiB", "to_pinned", "hand staging", "to_pinned_by_hand", 2)
  row(2, "Pageable to device, 16 MiB", "from_pageable", "hand staging", "from_pageable_by_hand", 2)
  row(2, "Device to pageable, 16 MiB", "to_pageable", "hand staging", "to_pageable_by_hand", 2)
  row(3, "8 bytes", "latency", "Open MPI, UCX", "open_mpi_latency", 2)
  row(3, "8 bytes", "latency", "hand staging", "latency_by_hand", 2)
  row(3, "Strided face, 512 KiB", "face", "cudaMemcpy2D", "face_by_hand", 3)
  row(4, "Stencil exchange", "gpu-aware", "hand staging", "hand-staged", 2)
  row(4, "Early receive, time in MPI", "overlap_exposed", "not overlapped", "overlap_none", 10)
  row("-", "Allreduce, 64 MiB", "allreduce_67108864", "hand staging", "allreduce_67108864_by_hand", 1)
  row(6, "nccl-tests, 64 MiB", "tests_baton", "NCCL", "tests_nvidia", 2)
  row(6, "PyTorch all_reduce, 64 MiB", "torch_baton", "NCCL", "torch_nvidia", 2)
  row(6, "PyTorch all_reduce, 64 MiB", "torch_baton", "Gloo", "torch_gloo", 2)
}
