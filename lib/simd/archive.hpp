// Saves or loads state. A stage lists its members once, for both directions.
#pragma once

#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace pucg {
namespace {

class Archive {
public:
    Archive() = default;
    explicit Archive(const std::string& source) : source_(&source) {}

    // Plain values go as their bytes, and anything else by its own `archive`.
    template <class... Items>
    void operator()(Items&... items) {
        (visit(items, 0), ...);
    }
    __attribute__((noinline)) void bytes(void* data, std::size_t size) {
        if (!source_) {
            saved.append(static_cast<const char*>(data), size);
            return;
        }
        if (size > source_->size() - read_)
            throw std::invalid_argument("the saved state does not fit this engine");
        std::memcpy(data, source_->data() + read_, size);
        read_ += size;
    }
    bool loading() const { return source_; }
    std::string saved;

private:
    template <class Item>
    auto visit(Item& item, int) -> decltype(item.archive(*this)) {
        item.archive(*this);
    }
    template <class Item>
    void visit(Item& item, long) {
        static_assert(std::is_trivially_copyable_v<Item>);
        bytes(&item, sizeof item);
    }

    const std::string* source_ = nullptr;
    std::size_t read_ = 0;
};

} // namespace
} // namespace pucg
