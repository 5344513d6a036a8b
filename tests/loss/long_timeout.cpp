// Preload this to give every reliable connection a retransmission timeout of 4.096 us * 2^18, or 1.07 s. libfabric has
// no parameter for it: it leaves the timeout to the connection manager, which sets it through this call.
#include <dlfcn.h>
#include <infiniband/verbs.h>

extern "C" [[gnu::visibility("default")]] int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  static void* const real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_modify_qp");
  if ((attr_mask & IBV_QP_TIMEOUT) != 0) attr->timeout = 18;
  return reinterpret_cast<decltype(&ibv_modify_qp)>(real)(qp, attr, attr_mask);
}
