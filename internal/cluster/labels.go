package cluster

// Labels gives each host's labels in Kubernetes by its name, and is empty under other launchers.
func (c *Cluster) Labels() map[string]map[string]string {
	byName := map[string]map[string]string{}
	if c.job == nil {
		return byName
	}
	for host, labels := range c.job.Labels {
		byName[c.Nodes[host].Name] = labels
	}
	return byName
}
