package view

import (
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/libenv"
	"stride/internal/report"
)

// probeDocument is what stride probe shows as JSON.
type probeDocument struct {
	Schema string `json:"schema"`
	host.Facts
	Inventory    inventory.Inventory `json:"inventory"`
	GPUDistances []gpuDistance       `json:"gpu_distances,omitempty"`
}

// Probe shows a host's devices, ports and GPUs. Where -d has narrowed the facts, the ports that are
// left have the roles and the GPUs that they have on the whole host.
func Probe(facts host.Facts, detail bool) report.Document {
	whole := facts.Whole()
	roles := inventory.Of(whole)
	if whole != &facts {
		roles = slices.DeleteFunc(roles, func(port inventory.Port) bool {
			device := facts.Device(port.Device)
			return device == nil || device.Port(port.Number) == nil
		})
	}
	distances := gpuDistances(&facts, inventory.PairGPUs(whole))
	facts.Setup = nil
	document := probeDocument{"stride.probe/1", facts, roles, distances}
	return report.Document{Data: document, Tables: document.tables(detail)}
}

// Environment reads, on the console, as a shell script.
func Environment(variables []libenv.Variable) report.Document {
	table := report.Table{Columns: report.Columns("Library", "Name", "Value", "Why")}
	var script strings.Builder
	for i, v := range variables {
		table.Add(v.Library, v.Name, v.Value, v.Why)
		sameLibrary := func(earlier libenv.Variable) bool { return earlier.Library == v.Library }
		if !slices.ContainsFunc(variables[:i], sameLibrary) {
			fmt.Fprintf(&script, "\n# %s\n", v.Library)
		}
		value := shellescape.Quote(report.Clean(v.Value))
		if value[0] == '=' { // zsh would look it up as a command
			value = "'" + value + "'"
		}
		fmt.Fprintf(&script, "%-40s # %s\n", "export "+v.Name+"="+value, v.Why)
	}
	return report.Document{Data: variables, Tables: []report.Table{table}, Text: script.String()[1:]}
}
