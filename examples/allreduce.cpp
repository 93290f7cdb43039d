// Sums one number from each rank. Run it with: convoke run -n 4 -- ./allreduce
#include <convoke.hpp>
#include <iostream>
#include <vector>

int main() try {
  convoke::Communicator world = convoke::Communicator::create();
  std::vector<float> values = {static_cast<float>(world.rank() + 1)};
  world.allreduce(values, values, CONVOKE_SUM);
  std::cout << "rank " << world.rank() << " has " << values[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
