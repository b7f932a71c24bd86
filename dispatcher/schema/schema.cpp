#include "keyway/dispatcher/schema.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "keyway/dispatcher/error.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway {
namespace {

constexpr std::size_t kMaxArguments = 1024;

bool IsWordCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || static_cast<unsigned char>(c) >= 0x80;
}

std::string Join(const std::vector<Schema::Argument>& arguments, bool variadic) {
  std::string text;
  const auto add = [&text](std::string_view item) {
    text.append(text.empty() ? "" : ", ").append(item);
  };
  bool keyword_only = false;
  for (const Schema::Argument& argument : arguments) {
    if (argument.keyword_only && !std::exchange(keyword_only, true)) add("*");
    add(support::Concat(argument.type, argument.name.empty() ? "" : " ", argument.name,
                        argument.default_value.empty() ? "" : "=", argument.default_value));
  }
  if (variadic) add("...");
  return text;
}

}  // namespace

class Schema::Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Schema Parse() {
    SkipSpace();
    schema_.name = Name();
    if (Skip('.')) schema_.overload = Word("an overload name");
    if (Take('(')) {
      schema_.has_signature = true;
      Arguments();
      if (!Take("->")) Expected("'->' and the returns, or '-> ()' for none");
      Returns();
    }
    if (!AtEnd()) Expected(schema_.has_signature ? "the end" : "'(' or the end");
    return std::move(schema_);
  }

 private:
  [[noreturn]] void Fail(std::size_t position, std::string_view problem) const {
    const std::size_t from = position > 60 ? position - 60 : 0;
    const std::string before = support::Printable(text_.substr(from, position - from));
    throw Error(support::Concat("keyway: bad schema at column ", position + 1, ": ", problem,
                                "\n  ", before, support::Printable(text_.substr(position, 40)),
                                "\n  ", std::string(support::DisplayWidth(before), ' '), "^"));
  }
  [[noreturn]] void Expected(std::string_view what) const {
    Fail(at_, support::Concat("expected ", what));
  }

  char Peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  std::string_view Since(std::size_t start) const { return text_.substr(start, at_ - start); }
  void SkipSpace() {
    while (absl::ascii_isspace(Peek())) ++at_;
  }
  bool AtEnd() {
    SkipSpace();
    return at_ == text_.size();
  }
  bool Skip(char c) { return Peek() == c && (++at_, true); }
  // Skips space, then `token` if it is next.
  bool Take(char token) {
    SkipSpace();
    return Skip(token);
  }
  bool Take(std::string_view token) {
    SkipSpace();
    return absl::StartsWith(text_.substr(at_), token) && (at_ += token.size(), true);
  }

  std::string_view Word(std::string_view what) {
    const std::size_t start = at_;
    if (!IsWordCharacter(Peek()) || absl::ascii_isdigit(Peek())) Expected(what);
    while (IsWordCharacter(Peek())) ++at_;
    return Since(start);
  }

  std::string_view Name() {
    const std::size_t start = at_;
    Word("an operator name, such as ns::name");
    while (Skip(':')) {
      if (!Skip(':')) Expected("a second ':'");
      Word("a name after '::'");
    }
    return Since(start);
  }

  void SkipQuoted() {
    const std::size_t start = at_++;
    for (; at_ < text_.size(); ++at_) {
      if (Skip(text_[start])) return;
      if (text_[at_] == '\\') ++at_;
    }
    Fail(start, "this string is never closed");
  }

  // Skips from an opening bracket to just past its partner. Iterative, so depth needs no limit.
  void SkipBracketed() {
    std::string closers;
    do {
      const char c = Peek();
      if (c == '"' || c == '\'') {
        SkipQuoted();
        continue;
      }
      if (c == '(' || c == '[') {
        closers.push_back(c == '(' ? ')' : ']');
      } else if (c == closers.back()) {
        closers.pop_back();
      } else if (c == ')' || c == ']' || c == '\0') {
        Expected(support::Concat("'", closers.substr(closers.size() - 1), "'"));
      }
      ++at_;
    } while (!closers.empty());
  }

  // A dotted name or a tuple, then any run of `(...)`, `[...]` and `?`.
  std::string_view Type() {
    SkipSpace();
    const std::size_t start = at_;
    if (Peek() != '(') {
      Word("a type");
      while (Skip('.')) Word("a name after '.'");
    }
    for (std::size_t end = at_;; end = at_) {
      SkipSpace();
      if (Peek() == '(' || Peek() == '[') {
        SkipBracketed();
      } else if (!Skip('?')) {
        at_ = end;
        return Since(start);
      }
    }
  }

  std::string_view DefaultValue() {
    SkipSpace();
    const std::size_t start = at_;
    if (Peek() == '"' || Peek() == '\'') {
      SkipQuoted();
    } else if (Peek() == '[' || Peek() == '(') {
      SkipBracketed();
    } else {
      while (IsWordCharacter(Peek()) || absl::StrContains(".+-:", Peek())) ++at_;
    }
    if (at_ == start) Expected("a default value");
    return Since(start);
  }

  // Reads the items of a list whose '(' has been taken. Returns whether it ends in "...".
  template <class ReadItem>
  bool List(ReadItem read_item) {
    if (Take(')')) return false;
    for (std::size_t count = 0; count <= kMaxArguments; ++count) {
      if (Take("...")) {
        if (!Take(')')) Expected("')' after '...'");
        return true;
      }
      read_item();
      if (Take(')')) return false;
      if (!Take(',')) Expected("',' or ')'");
    }
    Fail(at_, support::Concat("a list may have at most ", kMaxArguments, " items"));
  }

  void Arguments() {
    schema_.arguments.reserve(
        std::min<std::size_t>(kMaxArguments, std::count(text_.begin(), text_.end(), ',') + 1));
    bool keyword_only = false;
    schema_.variadic_arguments = List([&] {
      if (Take('*')) {
        if (std::exchange(keyword_only, true)) Fail(at_ - 1, "only one '*' is allowed");
        if (!Take(',')) Expected("',' and an argument after '*'");
      }
      const std::string_view type = Type();
      SkipSpace();
      const std::string_view label = Word("an argument name");
      const std::string_view default_value = Take('=') ? DefaultValue() : "";
      schema_.arguments.push_back(
          {std::string(type), std::string(label), std::string(default_value), keyword_only});
    });
  }

  void Return() {
    const std::string_view type = Type();
    SkipSpace();
    const std::string_view label = IsWordCharacter(Peek()) ? Word("a name") : "";
    schema_.returns.push_back({std::string(type), std::string(label), "", false});
  }

  void Returns() {
    schema_.variadic_returns = Take("...");
    if (schema_.variadic_returns) return;
    // A '(' usually opens the list of returns. If '[' or '?' follows the matching ')', as in "(str,
    // int)[]", it was a single tuple type instead, and is parsed again as that.
    const std::size_t start = at_;
    if (Skip('(')) {
      schema_.variadic_returns = List([&] { Return(); });
      schema_.parenthesized_returns_ = schema_.returns.size() == 1;
      if (AtEnd() || (Peek() != '[' && Peek() != '?')) return;
      schema_.returns.clear();
      schema_.variadic_returns = schema_.parenthesized_returns_ = false;
      at_ = start;
    }
    Return();
  }

  std::string_view text_;
  std::size_t at_ = 0;
  Schema schema_;
};

Schema Schema::Parse(std::string_view text) { return Parser(text).Parse(); }

std::string Schema::ToString() const {
  std::string text = support::Concat(name, overload.empty() ? "" : ".", overload);
  if (!has_signature) return text;
  const bool bare = !parenthesized_returns_ && returns.size() + (variadic_returns ? 1 : 0) == 1;
  text += support::Concat("(", Join(arguments, variadic_arguments), ") -> ", bare ? "" : "(",
                          Join(returns, variadic_returns), bare ? "" : ")");
  return text;
}

}  // namespace keyway
