package spec

import "slices"

// AppliesTo reports whether the option makes sense in a test such as s. A suite's defaults reach
// only the tests that they apply to.
func (o *Option) AppliesTo(s Spec) bool {
	switch o {
	case Size.Option:
		return Verb.Of(s) != Atomic
	case PostList.Option:
		return Measure.Of(s) != Latency
	}
	return !slices.ContainsFunc(requirements, func(r requirement) bool {
		return r.option == o && !slices.Contains(r.values, r.needs.Text(s))
	})
}
