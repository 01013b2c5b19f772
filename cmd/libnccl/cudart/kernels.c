// Kernels and graphs. A program from nvcc can register its kernels, so that it starts; a launch
// is refused by name. These functions declare only the arguments that they read.
#include <stdlib.h>
#include <string.h>

#include "errors.h"

static struct kernel {
  const void *function;
  char *name;
  struct kernel *next;
} *kernels;

void **__cudaRegisterFatBinary(void) {
  static void *module;
  return &module;
}
void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
void __cudaRegisterVar(void) {}
char __cudaInitModule(void) { return 1; }

void __cudaRegisterFunction(void **module, const void *function, const char *device_function, const char *name) {
  (void)module, (void)device_function;
  struct kernel *k = malloc(sizeof *k);
  if (!k) return;
  *k = (struct kernel){function, strdup(name), NULL};
  while (!__atomic_compare_exchange_n(&kernels, &k->next, k, 0, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {}
}

static const char *name_of(const void *function) {
  const struct kernel *k = __atomic_load_n(&kernels, __ATOMIC_ACQUIRE);
  while (k && k->function != function) k = k->next;
  return k ? k->name : NULL;
}

// These let a <<<...>>> go on to its launch, which knows the kernel.
unsigned __cudaPushCallConfiguration(void) { return 0; }
cudaError_t __cudaPopCallConfiguration(void) { return cudaSuccess; }
cudaError_t __cudaGetKernel(const void **kernel, const void *function) {
  *kernel = function;
  return cudaSuccess;
}

#define LAUNCH(name) \
  cudaError_t name(const void *function) { return goccl_launch_result(GOCCL_CALL(name_of(function))); }

LAUNCH(cudaLaunchKernel)
LAUNCH(cudaLaunchKernel_ptsz)
LAUNCH(__cudaLaunchKernel)
LAUNCH(__cudaLaunchKernel_ptsz)
LAUNCH(cudaLaunchCooperativeKernel)
LAUNCH(cudaLaunchCooperativeKernel_ptsz)

cudaError_t cudaLaunchKernelExC(const void *config, const void *function) {
  (void)config;
  return goccl_launch_result(GOCCL_CALL(name_of(function)));
}
ALIAS(cudaLaunchKernelExC_ptsz, cudaLaunchKernelExC)

#define REFUSED(name) \
  cudaError_t name(void) { return CALL(NULL); }

REFUSED(cudaStreamBeginCapture)
REFUSED(cudaStreamEndCapture)
REFUSED(cudaGraphInstantiate)
REFUSED(cudaGraphLaunch)
REFUSED(cudaGraphDestroy)
REFUSED(cudaGraphExecDestroy)
