#include "memory/cuda/image.hpp"

#ifdef BATON_KERNEL_IMAGE

asm(".pushsection .rodata\n"
    ".balign 64\n"
    "baton_kernel_image: .incbin \"" BATON_KERNEL_IMAGE
    "\"\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char baton_kernel_image[];

const void* baton::memory::cuda::kernel_image() { return baton_kernel_image; }

#else

const void* baton::memory::cuda::kernel_image() { return nullptr; }

#endif
