package diagnose

import (
	"fmt"
	"slices"
	"strconv"

	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// TakenRoute is what the QPs of one port turned out to carry.
type TakenRoute struct {
	Host, Port string
	rdma.Route
}

// RouteSettings records what rdma_cm settled: the traffic class, and the NICs' ECE options.
func RouteSettings(asked spec.Spec, routes []TakenRoute) []result.Setting {
	class := result.Setting{
		Name: spec.TrafficClass.Key(), Source: result.FromDefault, Why: "rdma_cm's default for the port",
	}
	if spec.TrafficClass.In(asked) || spec.DSCP.In(asked) {
		class = result.Setting{Name: class.Name, Source: result.FromFlag}
	}
	classes := settingsOf(class, routes, func(route rdma.Route) string {
		if !route.GID.Addr.IsValid() || len(spec.DSCP.Of(asked)) > 1 {
			return "" // the packets carry no class, or each QP has its own
		}
		return strconv.Itoa(route.TrafficClass)
	})
	ece := result.Setting{Name: "ece", Source: result.FromDefault, Why: "the vendor's options that the NICs agreed on"}
	return append(classes, settingsOf(ece, routes, func(route rdma.Route) string {
		if route.ECE == 0 {
			return ""
		}
		return fmt.Sprintf("%#x", route.ECE)
	})...)
}

// settingsOf gives a setting for each value that a route has. Where they differ, each names the first port that has it.
func settingsOf(kind result.Setting, routes []TakenRoute, valueOf func(rdma.Route) string) []result.Setting {
	var settings []result.Setting
	for _, route := range routes {
		setting := kind
		setting.Value = valueOf(route.Route)
		hasValue := func(known result.Setting) bool { return known.Value == setting.Value }
		if setting.Value == "" || slices.ContainsFunc(settings, hasValue) {
			continue
		}
		setting.Host = route.Host
		setting.Why += " (" + route.Port + "; other ports differ)"
		settings = append(settings, setting)
	}
	if len(settings) == 1 {
		kind.Value = settings[0].Value
		return []result.Setting{kind}
	}
	return settings
}

// IgnoredLevel warns that an end's EFA took no service level, if it did not.
func IgnoredLevel(route TakenRoute) []result.Finding {
	if !route.LevelIgnored {
		return nil
	}
	return []result.Finding{{
		ID: "option-ignored", Severity: result.Warning, Host: route.Host,
		Message: fmt.Sprintf("%s refused the service level, so the test ran on the default one", route.Port),
		Fix:     "use level 0 or 8, with rdma-core 55 or later and an EFA driver to match",
	}}
}
