// A libnccl whose float32 sums are off by one in their last element, on the last rank.
// Every other function comes from the real one, on which it depends.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <nccl.h>

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  __typeof__(ncclAllReduce) *real = dlsym(RTLD_NEXT, "ncclAllReduce");
  ncclResult_t result = real(send, recv, count, type, op, comm, stream);
  int rank, size;
  if (result || ncclCommUserRank(comm, &rank) || ncclCommCount(comm, &size)) return result;
  if (type == ncclFloat && op == ncclSum && rank == size - 1) ((float *)recv)[count - 1]++;
  return result;
}
