#include "errors.h"

static __thread cudaError_t last, unseen_launch;

cudaError_t goccl_result(cudaError_t result) {
  if (result != cudaSuccess && result != cudaErrorNotReady) last = result;
  return result;
}

cudaError_t goccl_launch_result(cudaError_t result) { return unseen_launch = goccl_result(result); }

cudaError_t goccl_wait_result(cudaError_t result) {
  if (result == cudaSuccess) result = unseen_launch, unseen_launch = cudaSuccess;
  return goccl_result(result);
}

cudaError_t cudaPeekAtLastError(void) {
  unseen_launch = cudaSuccess;
  return last;
}

cudaError_t cudaGetLastError(void) {
  cudaError_t result = cudaPeekAtLastError();
  last = cudaSuccess;
  return result;
}

#define NAMED(error) error, #error

static const struct description {
  cudaError_t error;
  const char *name, *text;
} descriptions[] = {
    {NAMED(cudaSuccess), "no error"},
    {NAMED(cudaErrorInvalidValue), "invalid argument"},
    {NAMED(cudaErrorMemoryAllocation), "out of memory"},
    {NAMED(cudaErrorInitializationError), "initialization error"},
    {NAMED(cudaErrorInvalidMemcpyDirection), "invalid direction of a copy"},
    {NAMED(cudaErrorNoDevice), "no device"},
    {NAMED(cudaErrorInvalidDevice), "invalid device ordinal"},
    {NAMED(cudaErrorInvalidResourceHandle), "invalid resource handle"},
    {NAMED(cudaErrorNotReady), "device not ready"},
    {NAMED(cudaErrorLaunchFailure), "NCCL's queued work failed; see ncclGetLastError, or set NCCL_DEBUG=WARN"},
    {NAMED(cudaErrorNotSupported), "not supported: goccl's stand-in for the CUDA runtime runs no kernels or graphs"},
    {NAMED(cudaErrorUnknown), "unknown error"},
};

static struct description describe(cudaError_t error) {
  for (size_t i = 0; i < sizeof descriptions / sizeof *descriptions; i++) {
    if (descriptions[i].error == error) return descriptions[i];
  }
  return (struct description){error, "unrecognized error code", "unrecognized error code"};
}

const char *cudaGetErrorName(cudaError_t error) { return describe(error).name; }
const char *cudaGetErrorString(cudaError_t error) { return describe(error).text; }
