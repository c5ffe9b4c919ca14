// The program around an answer to stf-task-graph. It follows the learner's file.
//
//   PROGRAM stream|graph FOLDER
//
// reads FOLDER/a and FOLDER/b, and leaves there a, b, ratio and peak as doubles, graph.dot and, on
// the graph back end, `nodes` with the numbers of kernel nodes and of host nodes.

#include <cuda/experimental/stf.cuh>
#include <filesystem>
#include <fstream>
#include <vector>

namespace academy_driver {

namespace stf = cuda::experimental::stf;
using Signal = stf::logical_data<stf::slice<double>>;

std::vector<double> load(const char* name) {
  std::vector<double> values(std::filesystem::file_size(name) / sizeof(double));
  std::ifstream(name).read(reinterpret_cast<char*>(values.data()), values.size() * sizeof(double));
  return values;
}

void store(const char* name, const std::vector<double>& values) {
  std::ofstream(name).write(reinterpret_cast<const char*>(values.data()),
                            values.size() * sizeof(double));
}

int count_nodes(cudaGraph_t graph, cudaGraphNodeType wanted) {
  size_t count = 0;
  stf::cuda_safe_call(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  if (count > 0) stf::cuda_safe_call(cudaGraphGetNodes(graph, nodes.data(), &count));
  int found = 0;
  for (cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type;
    stf::cuda_safe_call(cudaGraphNodeGetType(node, &type));
    found += type == wanted;
    if (type == cudaGraphNodeTypeGraph) {
      cudaGraph_t child;
      stf::cuda_safe_call(cudaGraphChildGraphNodeGetGraph(node, &child));
      found += count_nodes(child, wanted);
    }
  }
  return found;
}

void run(bool as_graph) {
  void (*academy_function)(stf::context&, Signal, Signal, Signal, double*) = &hpc::submit;
  std::vector<double> a = load("a"), b = load("b"), ratio = load("ratio"), peak = load("peak");

  stf::context ctx = as_graph ? stf::context(stf::graph_ctx()) : stf::context(stf::stream_ctx());
  const auto describe = [&](std::vector<double>& values, const char* name) -> Signal {
    return ctx.logical_data(values.data(), values.size()).set_symbol(name);
  };
  Signal signals[] = {describe(a, "a"), describe(b, "b"), describe(ratio, "ratio")};
  academy_function(ctx, signals[0], signals[1], signals[2], peak.data());
  if (as_graph) {
    const cudaGraph_t graph = ctx.to_graph_ctx().get_graph();
    std::ofstream("nodes") << count_nodes(graph, cudaGraphNodeTypeKernel) << ' '
                           << count_nodes(graph, cudaGraphNodeTypeHost);
  }
  ctx.finalize();
  stf::cuda_safe_call(cudaDeviceSynchronize());

  store("a", a);
  store("b", b);
  store("ratio", ratio);
  store("peak", peak);
}

}  // namespace academy_driver

int main(int, char** argv) {
  std::filesystem::current_path(argv[2]);
  setenv("CUDASTF_DOT_FILE", "graph.dot", 1);
  // The learner may have set these to look at a graph, and they change what the file holds.
  for (const char* name : {"IGNORE_PREREQS", "REMOVE_DATA_DEPS", "TIMING", "MAX_DEPTH"}) {
    unsetenv((std::string("CUDASTF_DOT_") + name).c_str());
  }
  academy_driver::run(std::string(argv[1]) == "graph");
}
