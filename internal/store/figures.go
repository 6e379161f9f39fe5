package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	codes "modernc.org/sqlite/lib"

	"stride/internal/result"
)

// What a comparison reads of a run.
var (
	hostKeys = keys{"hosts": {
		"name": nil, "kernel": nil, "cpu": nil,
		"devices": {"name": nil, "vendor": nil, "model": nil, "function": nil, "firmware": nil},
	}}
	testKeys = keys{"tests": {
		"name": nil, "spec": nil, "status": nil, "error": nil, "loopback": nil, "unknown_options": nil,
		"flow_list": {"digest": nil}, "beside": nil, "swept": nil,
		"settings": {"name": nil, "value": nil, "sizes": nil},
		"rails":    {"protocol": nil, "client": {"gid_type": nil}},
	}, "prechecks": {"name": nil}}
	// judgedKeys is the part of testKeys that a verdict rests on. The rest tells what else differed.
	judgedKeys = keys{"tests": {
		"name": nil, "spec": nil, "status": nil, "error": nil, "unknown_options": nil,
		"flow_list": {"digest": nil}, "beside": nil, "swept": nil,
		"settings": {"name": nil}, "rails": {},
	}, "prechecks": {"name": nil}}
	latencyKeys = keys{
		"kind": nil, "samples": nil, "min": nil, "mean": nil, "p50": nil, "p99": nil, "p999": nil, "max": nil,
	}
	pointKeys = keys{
		"test": nil, "repeat": nil, "size_bytes": nil, "verified": nil, "partial": nil,
		"bandwidth_gbps": nil, "latency_ns": latencyKeys,
		"parts": {"name": nil, "messages": nil, "bandwidth_gbps": nil, "latency_ns": latencyKeys},
		"fabric": {
			"ranks": nil, "flows": nil, "failed_flows": nil, "qps": nil,
			"pattern": nil, "completion_seconds": nil, "busbw_gbytes_per_second": nil,
			"layout": nil, "rails": {"rail": nil, "busbw_gbytes_per_second": nil},
			"hosts": {"host": nil, "send_flow_gbps": nil, "receive_flow_gbps": nil},
		},
	}
)

// figuresBatch is how many runs one query reads. Writers get their turn between two.
const figuresBatch = 500

// Bounds on what one call of Figures keeps.
const (
	// detailedBytes of distinct hosts and tests are read. Further runs get no hosts, and the tests
	// of an earlier run that agrees with them in judgedKeys.
	detailedBytes = 2 << 20
	// mostDistinctBytes is reached only by runs that also differ in judgedKeys.
	mostDistinctBytes = 12 << 20
	// mostParts counts the ports, directions, paths and fabric hosts of all points.
	mostParts = 500_000
)

// ErrTooMuch is wrapped by the error for runs whose figures would take too much memory.
var ErrTooMuch = errors.New("too much to compare")

// Figures returns what a comparison needs of the runs, in a small part of the time and memory that
// Load takes. Runs share their hosts and tests where those are alike, so callers must not change them.
// It leaves nil in place of a run that is unfinished or damaged; Load reads that one, or says why not.
func (db *DB) Figures(ctx context.Context, runs []Summary) ([]*result.Run, error) {
	reader := figureReader{db: db, decoded: map[string]*result.Run{}}
	var all []*result.Run
	for batch := range slices.Chunk(runs, figuresBatch) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		read, err := reader.read(batch)
		if hasCode(err, codes.SQLITE_CORRUPT) {
			read = make([]*result.Run, len(batch)) // Load tells which of them the bad page holds
		} else if err != nil {
			return nil, db.explain(err)
		}
		if err := reader.checkBounds(); err != nil {
			return nil, err
		}
		all = append(all, read...)
	}
	return all, nil
}

// figureReader is the state of one call of Figures.
type figureReader struct {
	db *DB
	// decoded holds each distinct list of hosts or tests, by its pruned text.
	decoded map[string]*result.Run
	pruner

	distinctBytes, parts int
}

func (r *figureReader) checkBounds() error {
	switch {
	case r.distinctBytes > mostDistinctBytes:
		return fmt.Errorf("%w: the runs hold over %d MiB of different tests", ErrTooMuch, mostDistinctBytes>>20)
	case r.parts > mostParts:
		return fmt.Errorf("%w: the points have over %d ports, paths and hosts", ErrTooMuch, mostParts)
	}
	return nil
}

// read returns a run for each summary, or nil where it cannot be read the quick way.
func (r *figureReader) read(batch []Summary) ([]*result.Run, error) {
	runs := make([]*result.Run, len(batch))
	const documents = `SELECT key, document FROM json_each(?) CROSS JOIN documents ON run = value
		WHERE NOT EXISTS (SELECT 1 FROM pieces WHERE pieces.run = value)`
	err := r.each(documents, batch, func(i int, document []byte) { runs[i] = r.run(batch[i], document) })
	if err != nil {
		return nil, err
	}
	// The primary key gives each run's points in order.
	const points = `SELECT key, document FROM json_each(?) CROSS JOIN points ON run = value`
	err = r.each(points, batch, func(i int, document []byte) {
		if runs[i] != nil && r.addPoint(runs[i], document) != nil {
			runs[i] = nil
		}
	})
	for i, run := range runs {
		if run != nil && len(run.Points) != batch[i].Points {
			runs[i] = nil
		}
	}
	return runs, err
}

// each visits the rows of a query over the batch's keys. A row is an index into the batch and a document.
func (r *figureReader) each(query string, batch []Summary, visit func(int, []byte)) error {
	rows, err := r.db.sql.Query(query, seqsOf(batch))
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for r.checkBounds() == nil && rows.Next() {
		var i int
		var document sql.RawBytes
		if err := rows.Scan(&i, &document); err != nil {
			return err
		}
		visit(i, document)
	}
	return rows.Err()
}

// seqsOf gives the runs' keys as a JSON array.
func seqsOf(runs []Summary) string {
	seqs := make([]int64, len(runs))
	for i := range runs {
		seqs[i] = runs[i].seq
	}
	text, _ := json.Marshal(seqs) // numbers always encode
	return string(text)
}

func (r *figureReader) run(summary Summary, document []byte) *result.Run {
	hostsAlike := hostKeys
	testsAlike := testKeys
	if r.distinctBytes > detailedBytes {
		hostsAlike = keys{}
		// Only the values of its settings tell that a test ran through Data Direct.
		if !bytes.Contains(document, []byte(result.DataDirect)) {
			testsAlike = judgedKeys
		}
	}
	withHosts, hostsErr := r.shared(document, hostsAlike, hostsAlike)
	withTests, testsErr := r.shared(document, testsAlike, testKeys)
	if errors.Join(summary.Damage, hostsErr, testsErr) != nil {
		return nil
	}
	return &result.Run{
		Schema: result.Schema, ID: summary.ID, Started: summary.Started, Label: summary.Label,
		Status: summary.Status, Verdict: summary.Verdict, Hosts: withHosts.Hosts, Tests: withTests.Tests,
		Prechecks: withTests.Prechecks,
		Points:    make([]result.Point, 0, max(0, summary.Points)),
	}
}

// shared decodes what kept keeps of a document, unless an earlier one was the same in the keys of alike.
func (r *figureReader) shared(document []byte, alike, kept keys) (*result.Run, error) {
	text, err := r.prune(document, alike)
	if err != nil {
		return nil, err
	}
	if known := r.decoded[string(text)]; known != nil {
		return known, nil
	}
	key := string(text)
	text, err = r.prune(document, kept)
	if err != nil {
		return nil, err
	}
	r.distinctBytes += len(text)
	run, err := Document(text).Run()
	r.decoded[key] = run
	return run, err
}

func (r *figureReader) addPoint(run *result.Run, document []byte) error {
	text, err := r.prune(document, pointKeys)
	if err != nil {
		return err
	}
	run.Points = append(run.Points, result.Point{})
	point := &run.Points[len(run.Points)-1]
	err = json.Unmarshal(text, point)
	r.parts += len(point.Parts)
	if point.Fabric != nil {
		r.parts += len(point.Fabric.Hosts) + len(point.Fabric.Rails)
	}
	return err
}

// Bytes is about how large the runs' documents are. It does not read them.
func (db *DB) Bytes(runs []Summary) (size int64, err error) {
	const chosen = `WHERE run IN (SELECT value FROM json_each(?1))`
	err = db.sql.QueryRow(`SELECT CAST(
		(SELECT total(octet_length(document)) FROM documents `+chosen+`) +
		(SELECT total(octet_length(document)) FROM points `+chosen+`) +
		(SELECT total(octet_length(document)) FROM pieces `+chosen+`) AS INTEGER)`, seqsOf(runs)).Scan(&size)
	return size, db.explain(err)
}
