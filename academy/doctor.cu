// What `academy doctor` builds to show that nvcc, g++ and the system's headers work together.
#include <cmath>

__global__ void take_root(float* value) { *value = std::sqrt(*value); }

void launch(float* value) { take_root<<<1, 1>>>(value); }
