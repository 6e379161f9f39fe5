package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/fabric/plan"
	"stride/internal/fabric/planrun"
	"stride/internal/launch"
	"stride/internal/report"
	"stride/internal/spec"
	"stride/internal/suite"
)

// planFlags are the flags that pick from a plan and put it on hosts.
type planFlags struct {
	*launcher
	tests, mappings       []string
	planAddresses, strict bool
	// asked holds the command line's options.
	asked *spec.Spec
}

func addPlanFlags(cmd *cobra.Command) *planFlags {
	p := &planFlags{launcher: addLaunchFlags(cmd)}
	flags := cmd.Flags()
	flags.StringArrayVar(&p.tests, "test", nil, "run only the plan's test or profile of this `NAME`; may be repeated")
	flags.StringSliceVar(&p.mappings, "map", nil,
		"place a Keysight plan's host: `HOST=PORT`, such as Host0.1=node1/mlx5_0; may be repeated")
	flags.BoolVar(&p.planAddresses, "use-plan-addresses", false,
		"find a Keysight plan's hosts by its addresses, and check its gateways")
	addStrictFlag(cmd, &p.strict)
	return p
}

// read gives the chosen fabric tests of a file or a saved suite, each with the jobs beside.
func (p *planFlags) read(cmd *cobra.Command, nameOrPath string, beside ...plan.Job) (*plan.Plan, error) {
	file, err := suite.DefaultLibrary().FindPlan(nameOrPath)
	if err != nil {
		return nil, badInput(err)
	}
	tests, others, err := file.ReadPlan(*p.asked, beside...)
	if err != nil {
		return nil, badInput(err)
	}
	if err := invocationOf(cmd).checkListsKept(tests); err != nil {
		return nil, err
	}
	if others > 0 && p.tests == nil {
		tell(cmd, "Leaving out %s of other kinds; stride suite run runs them all.", report.Plural(others, "test"))
	}
	return tests, badInput(tests.Select(p.tests))
}

// runner settles the hosts that a plan is to run on.
func (p *planFlags) runner(tests *plan.Plan) (planrun.Runner, error) {
	runner := planrun.Runner{
		Plan: tests, Asked: *p.asked, Mappings: p.mappings, PlanAddresses: p.planAddresses, Strict: p.strict,
	}
	if tests.Keysight == nil && (p.mappings != nil || p.planAddresses) {
		return runner, badInput(errors.New("--map and --use-plan-addresses apply only to a Keysight plan"))
	}
	hosts, err := p.hostsOf(tests.Keysight)
	if err != nil {
		return runner, badInput(err)
	}
	if err := p.resolve(hosts); err != nil {
		return runner, err
	}
	runner.Site = planrun.Site{Hosts: p.hosts, Local: p.method == launch.Local, Gather: p.withRanks}
	return runner, nil
}

// hostsOf gives the hosts of a Keysight plan, where the launcher can start agents by them.
func (p *planFlags) hostsOf(keysight *plan.Keysight) (hosts []string, err error) {
	if keysight == nil {
		return nil, nil
	}
	for _, host := range keysight.Hosts {
		switch method := strings.ToLower(p.method); {
		case method == launch.Local || method == launch.Manual:
			hosts = append(hosts, host.Name)
		case !p.planAddresses || launch.Allocation() != "":
		case !host.Address.IsValid():
			return nil, fmt.Errorf("--use-plan-addresses: the plan gives %s no address", host.Name)
		default:
			hosts = append(hosts, host.Address.Addr().String())
		}
	}
	return hosts, nil
}

var errTestWithoutPlan = badInput(errors.New("--test picks from a plan file, and none is given"))
