// Runs a model whose input is 'images' on a grey picture: run_model tiny_detector.onnx 64 96
#include <pliant/engine.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: run_model MODEL HEIGHT WIDTH\n";
    return 2;
  }
  try {
    const pliant::Engine engine(pliant::Model::load(argv[1]));
    const pliant::Tensor picture(pliant::DType::kF32, {1, 3, std::atoll(argv[2]), std::atoll(argv[3])});
    std::ranges::fill(picture.values<float>(), 0.5F);
    for (const auto& [name, output] : engine.run({{"images", picture}})) {
      std::cout << name << ' ' << pliant::to_string(output.shape()) << " starts with " << output.values<float>()[0]
                << '\n';
    }
  } catch (const pliant::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return error.kind() == pliant::ErrorKind::kRefused ? 1 : 2;
  }
}
