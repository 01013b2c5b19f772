// Each thread's last error. The stand-in's functions return through these.
#include <cuda_runtime.h>

#include "../call.h"

// Makes a failure the thread's last error.
cudaError_t goccl_result(cudaError_t result);
// Is goccl_result for a refused launch, which is kept until the program has asked for it.
cudaError_t goccl_launch_result(cudaError_t result);
// Is goccl_result for a function that waits. It fails for a launch that nothing has asked about.
cudaError_t goccl_wait_result(cudaError_t result);

#define CALL(...) goccl_result(GOCCL_CALL(__VA_ARGS__))
#define WAIT(...) goccl_wait_result(GOCCL_CALL(__VA_ARGS__))

// Gives a function a second name, such as the one for --default-stream=per-thread.
#define ALIAS(second, name) extern __typeof__(name) second __attribute__((alias(#name)));
