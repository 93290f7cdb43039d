#pragma once

namespace convoke::tool::probe {

// What this core could encrypt if it did nothing else. Decrypting costs about the same.
double cipher_bits_per_second();

}  // namespace convoke::tool::probe
