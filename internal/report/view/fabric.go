package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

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

	stepsLeft, bytesLeft int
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
	// FromDevice and ToDevice are what -d names, or else a port's place on a host that has several.
	FromDevice string `json:"from_device,omitempty"`
	ToDevice   string `json:"to_device,omitempty"`
}

// Listing flows ends after looking at so many steps and transfers, or taking so many bytes of names and QPs.
const (
	previewSteps = 1 << 22
	previewBytes = 8 << 20
)

// FabricPlan sums up what cases would send among the ranks, and lists as many flows as fit.
// labels are the ranks' names in a flow list.
func FabricPlan(ranks []plan.Rank, labels []string, cases []plan.Case, notes []string) report.Document {
	preview := fabricPreview{
		Schema:    "stride.fabric-plan/1",
		Points:    []previewPoint{},
		Flows:     []previewFlow{},
		Notes:     notes,
		stepsLeft: previewSteps,
		bytesLeft: previewBytes,
	}
	flows := 0
	for _, workloads := range cases {
		for _, w := range workloads {
			flows += preview.addPoints(w)
			preview.addFlows(w, ranks, labels)
		}
	}
	if len(preview.Flows) < flows {
		note := fmt.Sprintf("Only the first %d of %d flows are listed.", len(preview.Flows), flows)
		preview.Notes = append(preview.Notes, note)
	}
	return report.Document{Data: preview, Tables: []report.Table{preview.flowTable(), preview.pointTable()}}
}

// addPoints returns how many pairs of ranks have flows.
func (d *fabricPreview) addPoints(w plan.Workload) (pairs int) {
	listedQPs := 0
	for _, qps := range w.QPs {
		listedQPs += len(qps)
	}
	for _, point := range w.Points {
		flows, bytes := point.Shape.Totals()
		pairs = flows
		if w.List != nil {
			pairs = 0
			for range w.List.Pairs() {
				pairs++
			}
			flows = len(w.List.Flows)
			bytes = float64(w.List.Bytes)
			listedQPs = w.List.QPs(spec.QPs.Of(w.Spec))
		}
		d.Points = append(d.Points, previewPoint{
			Test:         w.Name,
			Pattern:      strings.TrimSpace(w.Pattern + " " + point.Shape.GridText()),
			Ranks:        cmp.Or(len(w.Ranks), point.Shape.Ranks),
			SizeBytes:    point.Size,
			MessageBytes: point.MessageBytes,
			Flows:        flows,
			QPs:          cmp.Or(listedQPs, flows*spec.QPs.Of(w.Spec)),
			Bytes:        uint64(min(bytes, 1<<63)),
		})
	}
	return pairs
}

func (d *fabricPreview) addFlows(w plan.Workload, ranks []plan.Rank, labels []string) {
	const bytesPerQP = 16
	full := func() bool { return len(d.Flows) == result.MaxFlows || d.bytesLeft <= 0 }
	if full() {
		return
	}
	sums := w.Points[0].Shape.SomeFlows(&d.stepsLeft)
	if w.List != nil {
		sums = w.List.Pairs()
	} else if w.Spec.IsProbe() {
		return
	}
	for flow, bytes := range sums {
		from := w.Ranks[flow.From]
		to := w.Ranks[flow.To]
		shown := previewFlow{Test: w.Name, From: ranks[from].Host, To: ranks[to].Host, Bytes: bytes, QPs: w.QPs[flow]}
		_, shown.FromDevice, _ = strings.Cut(labels[from], "/")
		_, shown.ToDevice, _ = strings.Cut(labels[to], "/")
		d.Flows = append(d.Flows, shown)
		d.bytesLeft -= len(w.Name) + len(labels[from]) + len(labels[to]) + bytesPerQP*len(w.QPs[flow])
		if full() {
			return
		}
	}
}

func (d *fabricPreview) flowTable() report.Table {
	table := report.Table{Title: "Flows", Columns: report.Columns("Test", "From", "To", ">Bytes")}
	hasDevices := slices.ContainsFunc(d.Flows, func(flow previewFlow) bool { return flow.FromDevice != "" })
	if hasDevices {
		table.Columns = append(table.Columns, report.Columns("From device", "To device")...)
	}
	if slices.ContainsFunc(d.Flows, func(flow previewFlow) bool { return flow.QPs != nil }) {
		table.Columns = append(table.Columns, report.Columns("QPs", "DSCP", "Ports asked", "Ports used")...)
	}
	for _, flow := range d.Flows {
		cells := []string{flow.Test, flow.From, flow.To, strconv.FormatUint(flow.Bytes, 10)}
		if hasDevices {
			cells = append(cells, flow.FromDevice, flow.ToDevice)
		}
		if flow.QPs != nil {
			cells = append(cells, qpCells(flow.QPs)...)
		}
		table.Add(cells...)
	}
	return table
}

// qpCells lists the QPs' numbers, DSCPs, and the source ports asked for and used.
func qpCells(qps []plan.QP) []string {
	var numbers, dscps, asked, used []string
	for _, qp := range qps {
		numbers = append(numbers, cmp.Or(numberCell(qp.Number), "any"))
		dscps = append(dscps, strconv.Itoa(qp.TrafficClass>>2)) // the low two bits are ECN's
		asked = append(asked, cmp.Or(numberCell(qp.AskedPort), "any"))
		used = append(used, cmp.Or(numberCell(qp.UDPPort), "any"))
	}
	return []string{
		strings.Join(numbers, " "), strings.Join(dscps, " "), strings.Join(asked, " "), strings.Join(used, " "),
	}
}

func (d *fabricPreview) pointTable() report.Table {
	table := report.Table{
		Title:   "One iteration",
		Columns: report.Columns("Test", "Pattern", ">Ranks", ">Size", ">Message", ">Flows", ">QPs", ">In all"),
		Notes:   slices.Clone(d.Notes),
	}
	table.Notes = append(table.Notes, "--out FILE.csv writes every flow, as a list that stride fabric run reads.")
	for _, point := range d.Points {
		table.Add(
			point.Test,
			point.Pattern,
			strconv.Itoa(point.Ranks),
			spec.FormatBytes(point.SizeBytes),
			spec.FormatBytes(point.MessageBytes),
			strconv.Itoa(point.Flows),
			strconv.Itoa(point.QPs),
			spec.FormatBytes(point.Bytes),
		)
	}
	return table
}
