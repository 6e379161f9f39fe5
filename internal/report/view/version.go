package view

import (
	"cmp"
	"fmt"
	"strconv"

	"stride/internal/control"
	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/store"
	"stride/internal/version"
)

// versionDocument is what stride version shows as JSON.
type versionDocument struct {
	Schema string `json:"schema"`
	version.Build
	Verbs          bool   `json:"verbs"`
	CUDA           bool   `json:"cuda"`
	ROCm           bool   `json:"rocm"`
	OldestProtocol int    `json:"oldest_protocol"`
	NewestProtocol int    `json:"newest_protocol"`
	ResultSchema   string `json:"result_schema"`
	HistoryFormat  int    `json:"history_format"`
}

// Version shows a build, and the formats that it reads and writes.
func Version(build version.Build) report.Document {
	document := versionDocument{
		Schema: "stride.version/1", Build: build, Verbs: build.Cgo, CUDA: build.Cgo, ROCm: build.Cgo,
		OldestProtocol: control.OldestVersion, NewestProtocol: control.NewestVersion,
		ResultSchema: result.Schema, HistoryFormat: store.SchemaVersion,
	}
	return report.Document{Data: document, Tables: []report.Table{document.table()}}
}

func (d versionDocument) table() report.Table {
	commit := cmp.Or(d.Commit, "unknown")
	if d.Dirty {
		commit += ", with uncommitted changes"
	}
	devices := "soft0 only: this build cannot open a NIC"
	gpus := "not built in"
	if d.Verbs {
		devices = "verbs (libibverbs, librdmacm) and soft0"
	}
	if d.CUDA {
		gpus = "CUDA, cuFile and ROCm, loaded when a test needs them"
	}
	table := report.Table{Columns: report.Columns("Part", "In this build")}
	table.Add("release", d.Release)
	table.Add("commit", commit)
	table.Add("Go", d.Go+" "+d.Platform)
	table.Add("devices", devices)
	table.Add("GPUs", gpus)
	table.Add("control protocol", fmt.Sprintf("%d to %d", d.OldestProtocol, d.NewestProtocol))
	table.Add("result schema", d.ResultSchema)
	table.Add("history format", strconv.Itoa(d.HistoryFormat))
	return table
}
