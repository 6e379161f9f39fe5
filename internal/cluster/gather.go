package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"stride/internal/control"
	"stride/internal/inventory"
	"stride/internal/launch"
	"stride/internal/spec"
)

// reminderAfter is how long the user waits for hosts before being told so.
const reminderAfter = 10 * time.Second

// Config says which hosts to gather, and how.
type Config struct {
	Launcher launch.Launcher
	// Hosts are in rank order. One without a name is called what its agent says.
	Hosts []string
	// Local is set where every agent runs on this machine, and so takes one port.
	Local bool
	// Notice receives what the user should know while the hosts are gathered, a line at a time.
	Notice func(line string)
	// NeedAll ends the wait once it is clear that a host cannot come, and that this is no typo.
	NeedAll bool
	// Share works beside the other clients of servers, and takes no turn there. Such a cluster can only watch.
	Share bool
	// Spec holds the hosts' local options, and those of the traffic.
	Spec   spec.Spec
	Doctor bool
	// Baseline is what every host should have, or nil.
	Baseline *inventory.Baseline
}

// Gather is Start followed by Survey, which gives a fabric run its ranks.
func Gather(ctx context.Context, config Config) (*Cluster, error) {
	c, err := Start(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := c.Survey(ctx, config); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Start launches the agents and waits for them, and for their turns if they are servers. Hosts that did
// not come are in the cluster as lost. Close the cluster unless there is an error.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	job, err := config.Launcher.Start(ctx, config.Hosts)
	if err != nil {
		return nil, err
	}
	c := &Cluster{job: job, advice: job.Advice}
	for _, host := range config.Hosts {
		c.Nodes = append(c.Nodes, &Node{Name: launch.HostName(host), Login: host})
	}
	err = c.awaitHosts(ctx, config)
	if err == nil && job.Shared {
		err = c.reserveServers(ctx, config)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// awaitHosts waits until every host has joined or failed.
func (c *Cluster) awaitHosts(ctx context.Context, config Config) error {
	reminder := time.After(reminderAfter)
	var anyJoined, anyFailed, anyLost bool
	for pending := len(c.Nodes); pending > 0; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-reminder:
			config.Notice(fmt.Sprintf("still waiting for %d of %d hosts", pending, len(c.Nodes)))
		case arrivals := <-c.job.Arrivals():
			for _, arrival := range arrivals {
				c.record(arrival)
				anyJoined = anyJoined || arrival.Err == nil
				anyFailed = anyFailed || arrival.Err != nil
				cause := control.CauseOf(arrival.Err)
				anyLost = anyLost || cause == control.HostLost || cause == control.Withheld
			}
			pending -= len(arrivals)
		}
		switch {
		// Servers answer within seconds, and reserveServers judges them all together.
		case !config.NeedAll || c.job.Shared:
		case anyLost:
			return c.Absent()
		// Until some host joins, a command that failed may have failed on them all.
		case anyFailed && anyJoined:
			return cmp.Or(c.NoneAnswer(), c.Absent())
		}
	}
	return nil
}

func (c *Cluster) record(arrival launch.Arrival) {
	n := c.Nodes[arrival.Host]
	if arrival.Err == nil {
		n.Join(arrival.Conn, arrival.Name)
		return
	}
	n.absent = arrival.Err
	n.Name = cmp.Or(n.Name, fmt.Sprint("rank", arrival.Host))
}
