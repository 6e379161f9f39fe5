// Package precheck asks whether a cluster is ready for a fabric test. It changes nothing on the hosts.
// A command calls the Checker's prechecks that it needs, and then Conclude, which turns their answers
// into the run's checks and warnings.
package precheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/fabric"
	"stride/internal/fabric/hostlist"
	"stride/internal/fabric/plan"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// The prechecks that other code looks for.
const (
	reachable = "reachable"
	gateway   = "gateway"
	pingMesh  = "ping mesh"
	pfcIncast = "PFC incast"
)

// Checker runs prechecks and records each as one line, with the worst answer and the hosts that gave it.
type Checker struct {
	*cluster.Cluster
	Recorder *result.Recorder
	Spec     spec.Spec
	// Keysight, if set, says what to expect of the ranks in Places.
	Keysight *plan.Keysight
	Places   []int
	// PlanAddresses has the plan's own addresses and gateways checked.
	PlanAddresses bool
	CrossRail     bool
	// Strict judges every precheck that warns or cannot tell.
	Strict bool
	// stated holds the prechecks of settings that the plan spells out.
	stated []string
	// required holds those that must pass, where a warning or an unknown would otherwise do.
	required []string
}

// answer is one host's part in a precheck. It has no host where none is at fault.
type answer struct {
	host     string
	outcome  diagnose.Outcome
	evidence string
}

// outcomes runs from the best to the worst.
var outcomes = []diagnose.Outcome{diagnose.Pass, diagnose.Unknown, diagnose.Warn, diagnose.Fail}

func (c *Checker) record(name string, answers []answer) {
	if len(answers) == 0 {
		return
	}
	worst := slices.MaxFunc(answers, func(a, b answer) int {
		return slices.Index(outcomes, a.outcome) - slices.Index(outcomes, b.outcome)
	})
	var hosts []string
	for _, one := range answers {
		if one.outcome == worst.outcome && one.host != "" {
			hosts = append(hosts, one.host)
		}
	}
	run := c.Recorder.Run
	run.Prechecks = append(run.Prechecks, result.Precheck{
		Name: name, Status: string(worst.outcome), Hosts: hostlist.Compress(hosts), Evidence: worst.evidence,
	})
}

// subjects lists the ranks that are checked.
func (c *Checker) subjects() []int {
	if c.Keysight != nil {
		return c.Places
	}
	numbers := make([]int, len(c.Ranks))
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// rankCheck asks about one subject, which number counts from 0. expected is the zero value without a Keysight plan.
type rankCheck func(r *cluster.Rank, number int, expected plan.Host) (outcome diagnose.Outcome, evidence string)

// ofEach asks about every subject at once.
func (c *Checker) ofEach(name string, check rankCheck) {
	answers := make([]answer, len(c.subjects()))
	cluster.All(c.subjects(), func(i, port int) {
		var expected plan.Host
		if c.Keysight != nil {
			expected = c.Keysight.Hosts[i]
		}
		r := c.Ranks[port]
		outcome, evidence := check(r, i, expected)
		answers[i] = answer{r.Node.Name, outcome, r.String() + " " + evidence}
	})
	c.record(name, answers)
}

// Hosts checks that every host was reached and has its links up.
func (c *Checker) Hosts(links bool) {
	var reached, linked []answer
	for _, n := range c.Nodes {
		if n.IsWithheld() {
			evidence := n.Name + " could not be judged: " + firstLine(n.Lost())
			reached = append(reached, answer{n.Name, diagnose.Unknown, evidence})
			continue
		}
		if err := n.Lost(); err != nil {
			reached = append(reached, answer{n.Name, diagnose.Fail, n.Name + ": " + firstLine(err)})
			continue
		}
		reached = append(reached, answer{n.Name, diagnose.Pass, "every agent has joined"})
		if n.Unusable != nil {
			linked = append(linked, answer{n.Name, diagnose.Fail, n.Name + ": " + firstLine(n.Unusable)})
		}
	}
	if links {
		linked = append(linked, c.links()...)
	}
	c.record(reachable, reached)
	c.record("link up", linked)
}

// links answers for the hosts that have ranks.
func (c *Checker) links() (answers []answer) {
	gaps := c.Shortfalls()
	if c.Keysight == nil { // a plan uses only the ports that it places
		gaps = append(c.Gaps(), gaps...)
	}
	for _, gap := range gaps {
		answers = append(answers, answer{gap.Host, diagnose.Fail, gap.Message})
	}
	for _, n := range c.Nodes {
		if len(n.Ranks) == 0 {
			continue
		}
		answers = append(answers, answer{n.Name, diagnose.Pass, fmt.Sprintf("%d ports are active", len(c.Ranks))})
		for _, port := range n.Offer.Inventory {
			if port.MaybeDead {
				evidence := fmt.Sprintf("%s/%s is down, and may be spare: %s", n.Name, port, port.Reason)
				answers = append(answers, answer{n.Name, diagnose.Warn, evidence})
			}
		}
	}
	return answers
}

// Baseline records a line for each way in which hosts differ from the baseline that they were surveyed with.
func (c *Checker) Baseline() {
	var differences []string
	var alike []answer
	answers := map[string][]answer{}
	for _, n := range c.Live() {
		if n.Unusable == nil && len(n.Checks) == 0 {
			alike = append(alike, answer{n.Name, diagnose.Pass, "as the baseline has it"})
		}
		for _, check := range n.Checks {
			difference := strings.TrimPrefix(check.Device+": "+check.Evidence, ": ")
			if answers[difference] == nil {
				differences = append(differences, difference)
			}
			answers[difference] = append(answers[difference], answer{n.Name, check.Outcome, difference})
		}
	}
	if differences == nil {
		c.record(diagnose.BaselineID, alike)
	}
	for _, difference := range differences {
		c.record(diagnose.BaselineID, answers[difference])
	}
}

// Paths runs the chosen checks of addresses, gateways and the ping mesh.
func (c *Checker) Paths(ctx context.Context, chosen plan.Prechecks) error {
	if chosen.Address {
		c.ofEach("address", c.checkAddress)
	}
	if chosen.Gateway {
		c.ofEach(gateway, func(r *cluster.Rank, _ int, expected plan.Host) (diagnose.Outcome, string) {
			return c.checkGateway(ctx, r, expected)
		})
	}
	if chosen.PingMesh {
		return c.pingMesh(ctx)
	}
	return context.Cause(ctx)
}

func (c *Checker) checkAddress(r *cluster.Rank, _ int, expected plan.Host) (diagnose.Outcome, string) {
	planned := c.PlanAddresses && expected.Address.IsValid()
	switch own := r.Address(); {
	case planned && !slices.Contains(r.Offer.Candidates[0].Addresses, expected.Address):
		return diagnose.Warn, fmt.Sprintf("does not have %s, which the plan gives %s", expected.Address, expected.Name)
	case own.IsValid():
		return diagnose.Pass, "has " + own.String()
	case r.Port.Protocol == rdma.InfiniBand:
		return diagnose.Pass, fmt.Sprintf("has LID %d", r.Port.LID)
	case r.Port.Protocol == rdma.EFA:
		return diagnose.Pass, "needs no IP address"
	}
	return diagnose.Warn, "has only a link-local address, which no router passes on"
}

func (c *Checker) checkGateway(ctx context.Context, r *cluster.Rank, expected plan.Host) (diagnose.Outcome, string) {
	request := protocol.GatewayRequest{Address: r.Address().Addr()}
	if c.PlanAddresses {
		request.Gateway = expected.Gateway
	}
	if !request.Address.IsValid() || r.Port.Protocol == rdma.InfiniBand {
		return diagnose.Pass, "uses no gateway"
	}
	switch reply, err := cluster.Ask(ctx, r.Node, protocol.Gateway, request); {
	case err != nil:
		return diagnose.Unknown, "cannot tell: " + firstLine(err)
	case !reply.Gateway.IsValid():
		return diagnose.Pass, "has no gateway, so it reaches only its own subnet"
	case !reply.Answers:
		return diagnose.Fail, fmt.Sprintf("gets no answer from its gateway %s; "+
			"check the VLAN and the switch's address", reply.Gateway)
	default:
		return diagnose.Pass, "reaches its gateway " + reply.Gateway.String()
	}
}

// Run measures cases on the checked cluster.
func (c *Checker) Run(ctx context.Context, cases []plan.Case) error {
	return fabric.Run(ctx, c.Cluster, c.Recorder, cases)
}

// Stopper is the first failed precheck that no traffic could get past, as an error, or nil.
func (c *Checker) Stopper() error {
	for _, check := range c.Recorder.Run.Prechecks {
		if check.Status == string(diagnose.Fail) && check.Name == pingMesh {
			return fmt.Errorf("the ping mesh failed on %s: %s", check.Hosts, check.Evidence)
		}
	}
	return c.Absent()
}

// needed reports whether a precheck must have an answer for the hosts to be ready. The others ask
// about what many fabrics do not have or do not show, unless a plan turns them on.
func (c *Checker) needed(name string) bool {
	switch name {
	case pfcIncast:
		return c.Keysight != nil && c.Keysight.Checks.PFCIncast
	case gateway:
		return c.Keysight != nil && c.Keysight.Checks.Gateway
	}
	return name == reachable || name == pingMesh
}

// RequireStated holds the ports to the settings that the plan spells out. Without it they only warn,
// since a plan's traffic also runs on other ports than it was written for.
func (c *Checker) RequireStated() { c.required = c.stated }

// Conclude turns the prechecks that did not pass into checks and warnings.
func (c *Checker) Conclude() {
	for _, check := range c.Recorder.Run.Prechecks {
		mustPass := c.Strict || slices.Contains(c.required, check.Name)
		switch outcome := diagnose.Outcome(check.Status); {
		case outcome == diagnose.Fail, outcome == diagnose.Warn && mustPass:
			c.addCheck(check.Name, result.Fail, check.Evidence)
		case outcome == diagnose.Unknown && (mustPass || c.needed(check.Name)):
			c.addCheck(check.Name, result.Inconclusive, check.Evidence)
		case outcome == diagnose.Warn:
			c.Recorder.AddFindings(result.Finding{
				ID: "precheck-" + strings.ReplaceAll(strings.ToLower(check.Name), " ", "-"), Severity: result.Warning,
				Message: fmt.Sprintf("%s, on %s: %s", check.Name, check.Hosts, check.Evidence),
			})
		}
	}
}

// FailWarnings fails a strict check on what its traffic warned of.
func (c *Checker) FailWarnings() {
	if c.Strict {
		c.Recorder.AddChecks(fabric.StrictChecks("prechecks", c.Recorder.Run.Findings)...)
	}
}

// Vouch says what passed and what could not be told, unless the run has already missed its pass.
func (c *Checker) Vouch() {
	names := map[diagnose.Outcome][]string{}
	for _, check := range c.Recorder.Run.Prechecks {
		outcome := diagnose.Outcome(check.Status)
		names[outcome] = append(names[outcome], check.Name)
	}
	verdict := c.Recorder.Run.Verdict
	missedPass := verdict != "" && verdict != result.Pass
	if missedPass || names[diagnose.Pass] == nil {
		return
	}
	message := strings.Join(names[diagnose.Pass], ", ")
	if unknown := names[diagnose.Unknown]; unknown != nil {
		message += "; not judged: " + strings.Join(unknown, ", ")
	}
	c.addCheck("ready", result.Pass, message)
}

func (c *Checker) addCheck(name string, verdict result.Verdict, message string) {
	c.Recorder.AddChecks(result.Check{Test: "prechecks", Repeat: 1, Limit: name, Verdict: verdict, Message: message})
}

// firstLine cuts an error short for a table.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
