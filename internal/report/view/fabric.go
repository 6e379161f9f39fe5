package view

import (
	"cmp"
	"strconv"
	"strings"

	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/spec"
)

// fabricPreview is what a plan would send. Bytes are for one iteration.
type fabricPreview struct {
	Schema string         `json:"schema"`
	Points []previewPoint `json:"points"`
	// Flows holds those of each test's first size, up to result.MaxFlows.
	Flows []previewFlow `json:"flows"`
	Notes []string      `json:"notes,omitempty"`
}

type previewPoint struct {
	Test         string `json:"test"`
	Pattern      string `json:"pattern"`
	Ranks        int    `json:"ranks"`
	SizeBytes    uint64 `json:"size_bytes"`
	MessageBytes uint64 `json:"message_bytes"`
	Flows        int    `json:"flows"`
	QPs          int    `json:"qps"`
	Bytes        uint64 `json:"bytes"`
}

type previewFlow struct {
	Test  string    `json:"test"`
	From  string    `json:"from"`
	To    string    `json:"to"`
	Bytes uint64    `json:"bytes"`
	QPs   []plan.QP `json:"qps,omitempty"`
}

// FabricPlan lists the flows that cases would send among the ranks.
func FabricPlan(ranks []plan.Rank, cases []plan.Case, notes []string) report.Document {
	dry := fabricPreview{Schema: "stride.fabric-plan/1", Points: []previewPoint{}, Flows: []previewFlow{}, Notes: notes}
	for _, workloads := range cases {
		for _, w := range workloads {
			for i, point := range w.Points {
				dry.add(w, point, ranks, i == 0)
			}
		}
	}
	return report.Document{Data: dry, Tables: []report.Table{dry.flowTable(), dry.pointTable()}}
}

func (d *fabricPreview) add(w plan.Workload, point plan.Point, ranks []plan.Rank, withFlows bool) {
	sum := previewPoint{Test: w.Name, Pattern: strings.TrimSpace(w.Pattern + " " + point.Shape.GridText()), Ranks: len(w.Ranks), SizeBytes: point.Size, MessageBytes: point.MessageBytes}
	bytes := make([]uint64, len(w.Ranks))
	for from := range w.Ranks {
		var peers []int
		for _, step := range point.Shape.Steps(from) {
			for _, send := range step.Sends {
				if bytes[send.To] == 0 {
					peers = append(peers, send.To)
				}
				bytes[send.To] += send.Bytes
			}
		}
		for _, to := range peers {
			listed := w.QPs[pattern.Flow{From: from, To: to}]
			sum.Flows, sum.QPs, sum.Bytes = sum.Flows+1, sum.QPs+cmp.Or(len(listed), spec.QPs.Of(w.Spec)), sum.Bytes+bytes[to]
			if withFlows && len(d.Flows) < result.MaxFlows {
				d.Flows = append(d.Flows, previewFlow{w.Name, ranks[w.Ranks[from]].Host, ranks[w.Ranks[to]].Host, bytes[to], listed})
			}
			bytes[to] = 0
		}
	}
	d.Points = append(d.Points, sum)
}

func (d *fabricPreview) flowTable() report.Table {
	table := report.Table{Title: "Flows", Columns: report.Columns("Test", "From", "To", ">Bytes")}
	if len(d.Flows) > 0 && d.Flows[0].QPs != nil {
		table.Columns = append(table.Columns, report.Columns("QPs", "DSCP", "Ports asked", "Ports used")...)
	}
	for _, flow := range d.Flows {
		cells := []string{flow.Test, flow.From, flow.To, strconv.FormatUint(flow.Bytes, 10)}
		var lists [4][]string
		for _, qp := range flow.QPs {
			for i, value := range []int{qp.Number, qp.TrafficClass >> 2, qp.AskedPort, qp.UDPPort} {
				if value == 0 && i != 1 {
					lists[i] = append(lists[i], "any")
				} else {
					lists[i] = append(lists[i], strconv.Itoa(value))
				}
			}
		}
		for i := 0; flow.QPs != nil && i < len(lists); i++ {
			cells = append(cells, strings.Join(lists[i], " "))
		}
		table.Add(cells...)
	}
	return table
}

func (d *fabricPreview) pointTable() report.Table {
	table := report.Table{Title: "One iteration", Columns: report.Columns("Test", "Pattern", ">Ranks", ">Size", ">Message", ">Flows", ">QPs", ">In all"), Notes: d.Notes}
	for _, point := range d.Points {
		table.Add(point.Test, point.Pattern, strconv.Itoa(point.Ranks), spec.FormatBytes(point.SizeBytes), spec.FormatBytes(point.MessageBytes),
			strconv.Itoa(point.Flows), strconv.Itoa(point.QPs), spec.FormatBytes(point.Bytes))
	}
	return table
}
