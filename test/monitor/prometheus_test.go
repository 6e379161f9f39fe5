package monitor_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"stride/test/leafspine"
	"stride/test/need"
)

func run(t *testing.T, input, program string, arguments ...string) {
	t.Helper()
	cmd := exec.Command(need.Program(t, program), arguments...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	run(t, "", "promtool", "test", "rules", "testdata/alerts_test.yaml")
}

// prometheusAddress is in the fabric's own network namespace.
const prometheusAddress = "127.0.0.1:9090"

func startPrometheus(t *testing.T, target string) {
	rules, err := filepath.Abs("../../packaging/stride-alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	config := fmt.Sprintf(`{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [%q],
		scrape_configs: [{job_name: stride, static_configs: [{targets: [%q]}]}]}`, rules, target)
	if err := os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	server := exec.CommandContext(t.Context(), "prometheus", "--config.file", filepath.Join(dir, "prometheus.yml"),
		"--storage.tsdb.path", dir, "--web.listen-address", prometheusAddress)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
}

// answers reports whether a query gives a series that is a number.
func answers(query string) bool {
	var reply struct {
		Data struct{ Result []struct{ Value [2]any } }
	}
	text := get("http://" + prometheusAddress + "/api/v1/query?query=" + url.QueryEscape(query))
	if json.Unmarshal([]byte(text), &reply) != nil {
		return false
	}
	return len(reply.Data.Result) > 0 && reply.Data.Result[0].Value[1] != "NaN"
}

// dashboardQueries fills in the variables as Grafana does.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile("../../packaging/stride-dashboard.json")
	if err != nil {
		t.Fatal(err)
	}
	filled := strings.NewReplacer("$instance", ".*", "$host", ".*", "$__rate_interval", "1m").Replace(string(text))
	if err := json.Unmarshal([]byte(filled), &dashboard); err != nil {
		t.Fatal(err)
	}
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(
				queries,
				labelValues.ReplaceAllString(variable.Query, `label_replace($1, "v", "1", "$2", ".+")`),
			)
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if want := strings.Count(filled, `"expr"`) + 2; len(queries) != want {
		t.Fatalf("found %d of its %d queries", len(queries), want)
	}
	return queries
}

func TestACutCableReachesTheAlertsAndTheDashboard(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a fault")
	}
	t.Parallel()
	need.Program(t, "prometheus")
	if !(leafspine.Fabric{Shape: "LEAVES=3"}).Inside(t) {
		return
	}
	r := start(t, "--hosts node[1-6]")
	startPrometheus(t, r.address)
	r.awaitWatched(6)
	eventually(t, "the cables", func() bool { return strings.Contains(r.scrape(), "stride_cable_coverage_ratio 1\n") })
	run(t, "", "leafspine", "set", "loss:leaf2-spine1:100")
	r.expect(`begin fault 1: link leaf 10.1.2.0/24 \(10.2.2.2\) - spine .* \(10.2.2.3\) \(broken\)`)

	const alert = `ALERTS{alertname="StrideFabricBroken", alertstate="firing", scope="link", addresses=~".*10.2.2.3.*", host=""}`
	for _, query := range append(dashboardQueries(t), alert) {
		eventually(t, query, func() bool { return answers(query) })
	}
	run(t, r.scrape(), "promtool", "check", "metrics")
	r.signal(r.Process.Pid, syscall.SIGINT)
	if err := r.Wait(); err != nil {
		t.Error(err)
	}
}
