// A CUDA training loop that forgets to free one buffer each step. Run it with --fixed to see it stay silent.
//
//   nvcc -g examples/cuda_trainer.cu -I PREFIX/include -L PREFIX/lib -lmemvigil -o cuda_trainer
//   PREFIX/bin/memvigil run -- ./cuda_trainer

#include <cuda_runtime.h>
#include <memvigil/memvigil.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

constexpr int kWeights = 1 << 19;
constexpr int kThreads = 256;
constexpr int kSteps = 200;

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "CUDA error %d: %s\n", error, cudaGetErrorString(error));
  std::exit(1);
}

__global__ void find_gradient(const float* weights, float* gradient) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  gradient[index] = 2 * (weights[index] - 1);
}

__global__ void descend(float* weights, const float* gradient) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  weights[index] -= 0.01F * gradient[index];
}

void train_step(float* weights, bool fixed) {
  float* gradient = nullptr;
  check(cudaMalloc(&gradient, kWeights * sizeof(float)));  // BLAME
  find_gradient<<<kWeights / kThreads, kThreads>>>(weights, gradient);
  descend<<<kWeights / kThreads, kThreads>>>(weights, gradient);
  check(cudaDeviceSynchronize());
  if (fixed) check(cudaFree(gradient));
}

int main(int count, char** arguments) {
  const bool fixed = count > 1 && std::strcmp(arguments[1], "--fixed") == 0;
  float* weights = nullptr;
  check(cudaMalloc(&weights, kWeights * sizeof(float)));
  check(cudaMemset(weights, 0, kWeights * sizeof(float)));
  for (int step = 0; step < kSteps; ++step) {
    train_step(weights, fixed);
    memvigil_step();
  }
  check(cudaFree(weights));
  std::printf("trained for %d steps\n", kSteps);
}
