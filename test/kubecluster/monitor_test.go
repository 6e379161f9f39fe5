package kubecluster_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// untilHostsUp waits until the metrics at an address show so many hosts up, each with its port watched.
func (u *user) untilHostsUp(address string, count int, shown func() string) {
	u.Helper()
	var page []byte
	counts := func(series string) int {
		return len(regexp.MustCompile(`(?m)^`+series+`\{.*host="node\d".*\} 1$`).FindAll(page, -1))
	}
	u.until(fmt.Sprint(count, " hosts to be up"), func() bool {
		response, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return false
		}
		defer func() { _ = response.Body.Close() }()
		page, _ = io.ReadAll(response.Body)
		return counts("stride_host_up") == count && counts("stride_port_watched") == count
	}, func() string { return shown() + string(page) })
}

func (u *user) untilPrinted(pattern string, printed func() string) {
	u.Helper()
	u.until(pattern, func() bool { return regexp.MustCompile(pattern).MatchString(printed()) }, printed)
}

func (u *user) deletePodOn(node, prefix string) {
	u.Helper()
	for _, pod := range u.list("pods") {
		if pod.Spec.NodeName == node && strings.HasPrefix(pod.Metadata.Name, prefix) {
			if err := cluster.Call("DELETE", u.path("pods/"+pod.Metadata.Name), nil, nil); err != nil {
				u.Fatal(err)
			}
		}
	}
}

func TestAMonitorReplacesItsPods(t *testing.T) {
	u := newUser(t)
	const metrics = "127.0.0.1:9464"
	monitor := u.start("exec stride fabric monitor $K --hosts 'node[1-3]' --metrics " + metrics)
	u.untilHostsUp(metrics, 3, monitor.printed)
	u.deletePodOn("node2", "")
	u.untilPrinted(`end fault.*node2`, monitor.printed)

	// So a run expires while its API server is out of reach.
	expired := u.list("jobs")[0].Metadata.Name
	u.run("kubectl delete -n $NS job "+expired, "0")
	u.untilPrinted(`(?s)end fault.*end fault`, monitor.printed)
	u.untilHostsUp(metrics, 3, monitor.printed)
	if jobs := u.list("jobs"); len(jobs) != 1 || jobs[0].Metadata.Name == expired {
		t.Errorf("one new Job should have taken the place of %s: %v", expired, jobs)
	}

	_ = monitor.Process.Signal(syscall.SIGTERM)
	monitor.ends("0")
	u.nothingLeft()
}

func TestTheShippedMonitorWatchesItsDaemonSet(t *testing.T) {
	u := newUser(t)
	u.namespace = "stride-monitor"
	u.run(
		`sed -e 's#rdma/hca_shared#rdma/hca#' -e 's#- monitor$#&\n            - --device=soft0#' $PACKAGING/monitor.yaml |
			kubectl apply --warnings-as-errors -f -
		eval "$(sed -n 's/^# *\(head -c .*\)/\1/p' $PACKAGING/monitor.yaml)"`,
		"0",
	)
	u.untilPods("Running", 5)
	var name string
	for _, pod := range u.list("pods") {
		if strings.HasPrefix(pod.Metadata.Name, "stride-monitor") {
			name = pod.Metadata.Name
		}
	}
	log := func() string {
		text, _ := os.ReadFile(cluster.LogOf(name))
		return string(text)
	}
	// A monitor that starts before all of its servers ends, and is started again. The forward ends with it.
	u.start("while sleep 1; do kubectl port-forward -n $NS " + name + " 9465:9464 || true; done")
	u.untilHostsUp("127.0.0.1:9465", 4, log)

	// Its next pod has another address.
	before := len(log())
	u.deletePodOn("node3", "stride-serve")
	u.untilPrinted(`(?s)begin fault.*node3.*end fault.*node3`, func() string { return log()[before:] })
	u.untilHostsUp("127.0.0.1:9465", 4, log)
	u.run("kubectl delete -n $NS --wait=false deployment/stride-monitor daemonset/stride-serve", "0")
}
