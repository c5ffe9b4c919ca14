// Each thread interprets a little bytecode program through a dense switch.
#include <cstdio>

__constant__ unsigned char code[] = {3, 0, 7, 1, 9, 4, 11, 2, 6, 5, 10, 8, 13, 0, 12, 4};

__global__ void interpret(unsigned long long* out) {
  unsigned long long x = threadIdx.x + 1;
  for (int step = 0; step < 40; ++step) {
    switch (code[(step + threadIdx.x) % 16]) {
      case 0:
        x += 0x9e3779b97f4a7c15ull;
        break;
      case 1:
        x ^= x >> 29;
        break;
      case 2:
        x *= 6364136223846793005ull;
        break;
      case 3:
        x = x << 13 | x >> 51;
        break;
      case 4:
        x += __popcll(x);
        [[fallthrough]];
      case 5:
        x = ~x;
        break;
      case 6:
        x = __brevll(x);
        break;
      case 7:
        x += x / (step + 3);
        break;
      case 8:
        x ^= __umul64hi(x, x);
        break;
      case 9:
        x -= (long long)x % 1000003;
        break;
      case 10:
        if (x & 1) continue;
        x += __clzll(x);
        break;
      case 11:
        x ^= __byte_perm(x, x >> 32, 0x5140);
        break;
      case 12:
        if (x % 5 == 0) goto finished;
        break;
      default:
        x += step;
    }
    ++x;
  }
finished:
  out[threadIdx.x] = x;
}

int main() {
  unsigned long long host[48], *out;
  cudaMalloc(&out, sizeof host);
  interpret<<<1, 48>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  for (int t = 0; t < 48; t += 5) printf("%016llx\n", host[t]);
}
