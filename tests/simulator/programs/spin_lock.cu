// Plain updates under a lock that lanes of one warp contend for, and a flag between two warps.
#include <cstdio>

struct Account {
  int lock, balance, deposits;
};

__global__ void deposit(Account* accounts) {
  Account& account = accounts[threadIdx.x % 4];
  while (atomicCAS(&account.lock, 0, 1) != 0) __nanosleep(20);
  __threadfence();
  account.balance += blockIdx.x * blockDim.x + threadIdx.x;
  account.deposits++;
  __threadfence();
  atomicExch(&account.lock, 0);
}

__global__ void hand_over(Account* accounts) {
  __shared__ int ready, message;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x == 0) {
    while (atomicAdd_block(&ready, 0) == 0) continue;
    __threadfence_block();
    accounts[0].balance = message;
  } else if (threadIdx.x == 63) {
    message = -accounts[1].balance;
    __threadfence_block();
    atomicExch_block(&ready, 1);
  }
}

int main() {
  Account host[4], *accounts;
  cudaMalloc(&accounts, sizeof host);
  cudaMemset(accounts, 0, sizeof host);
  deposit<<<3, 64>>>(accounts);
  hand_over<<<1, 64>>>(accounts);
  cudaMemcpy(host, accounts, sizeof host, cudaMemcpyDeviceToHost);
  for (auto& a : host) printf("lock %d, balance %d, %d deposits\n", a.lock, a.balance, a.deposits);
}
