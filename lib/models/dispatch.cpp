// Checks a model's terms and picks the kernel for this processor.
#include "../dispatch.hpp"

#include "models/kernel.hpp"

namespace pucg {

std::unique_ptr<Basis> make_basis(const Terms& terms) {
    require(!terms.products.empty() && terms.products.size() <= max_taps,
            "a model needs between 1 and 4096 terms");
    require(!terms.pulse.empty() && terms.pulse.size() <= 256 && terms.ceiling >= 1,
            "a model needs a pulse of 1 to 256 values, and a ceiling of 1 or more");
    for (const auto& product : terms.products)
        for (const Factor& factor : product)
            require(factor.kind >= Factor::sample && factor.kind <= Factor::ramp &&
                        factor.position >= 0 && factor.position < 1 << 30 && factor.value >= 0 &&
                        factor.value <= 64,
                    "a factor's kind, position or value is out of range");
    return std::unique_ptr<Basis>(
        on_chosen_kernel([&](auto bytes) { return new_basis<bytes>(terms); }));
}

} // namespace pucg
