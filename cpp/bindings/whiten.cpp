#include "bindings/whiten.hpp"

#include "bindings/gil.hpp"
#include "bindings/views.hpp"
#include "kernels/whiten.hpp"

namespace eigenwhite {
namespace {

py::list bind_whiten(const py::array& stack, Index batch_axes, const Recipe& recipe,
                     py::handle result) {
  require(batch_axes >= 0, "expected a number of axes");
  Samples first = samples_of(stack, batch_axes + 1);
  const Samples out = output_of(result, batch_axes + 1);
  const Index n = stack.shape(batch_axes), d = first.features.size();
  const Index outputs = recipe.form == Form::pca && recipe.components ? recipe.components : d;
  require(stack.size() > 0 && n > 1 && 0 <= recipe.components && recipe.components <= d &&
              out.rows.even() && out.rows.size() == first.rows.size() &&
              out.features.size() == outputs,
          "the operands' shapes don't match");
  const Axes problems = samples_of(stack, batch_axes).rows;
  first.rows = {n, stack.strides(batch_axes)};
  const auto sound = std::make_unique<bool[]>(problems.size());
  {
    const WithoutGil released;
    whiten(first, problems, recipe, out, sound.get());
  }
  py::list left;
  for (Index p = 0; p < problems.size(); ++p) {
    if (!sound[p]) left.append(p);
  }
  return left;
}

}  // namespace

void define_whiten(py::module_& module) {
  py::class_<Recipe>(module, "Recipe", py::module_local())
      .def(py::init([](const std::string& form, bool correlation, Index components, double eps,
                       double shrinkage, double condition, double negligible, double clearance,
                       int fewest_bits, double range) {
        const Form named = form == "zca"        ? Form::zca
                           : form == "pca"      ? Form::pca
                           : form == "cholesky" ? Form::cholesky
                                                : Form::standardize;
        return Recipe{named,     correlation, components, eps,         shrinkage,
                      condition, negligible,  clearance,  fewest_bits, range};
      }));
  module.def("whiten", bind_whiten);
}

}  // namespace eigenwhite
