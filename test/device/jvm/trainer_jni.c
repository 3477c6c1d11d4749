#include <cuda_runtime_api.h>
#include <jni.h>

static jint use_buffer(jlong bytes, jboolean keep) {
  void* buffer = NULL;
  const cudaError_t error = cudaMalloc(&buffer, (size_t)bytes);
  return (jint)(error != cudaSuccess || keep ? error : cudaFree(buffer));
}

JNIEXPORT jint JNICALL Java_Trainer_forward(JNIEnv* environment, jclass type, jlong bytes) {
  return use_buffer(bytes, JNI_FALSE);
}

JNIEXPORT jint JNICALL Java_Trainer_backward(JNIEnv* environment, jclass type, jlong bytes, jboolean leak) {
  return use_buffer(bytes, leak);
}
