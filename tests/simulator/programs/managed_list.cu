// Host and device take turns on a linked list in managed memory.
#include <iostream>

struct Node {
  int value;
  Node* next;
  void* operator new(size_t size) {
    void* p;
    cudaMallocManaged(&p, size);
    return p;
  }
  void operator delete(void* p) { cudaFree(p); }
};

__managed__ int visits = 100;

__global__ void walk(Node* node, int* sums) {
  for (int i = 0; i < threadIdx.x; ++i) node = node->next;
  node->value *= 3;
  sums[threadIdx.x] += node->value;
  atomicAdd(&visits, 1);
}

int main() {
  Node* head = nullptr;
  int* sums;
  cudaMallocManaged(&sums, 10 * sizeof(int));
  for (int i = 0; i < 10; ++i) {
    head = new Node{i, head};
    sums[i] = 0;
  }
  cudaMemLocation device = {cudaMemLocationTypeDevice, 0};
  cudaMemPrefetchAsync(sums, 10 * sizeof(int), device, 0);
  for (int round = 0; round < 2; ++round) {
    walk<<<1, 10>>>(head, sums);
    cudaDeviceSynchronize();
    head->value += 1;
    visits *= 2;
  }
  for (int i = 0; head; ++i) {
    std::cout << head->value << '/' << sums[i] << ' ';
    Node* next = head->next;
    delete head;
    head = next;
  }
  std::cout << "\nvisits " << visits << '\n';
}
