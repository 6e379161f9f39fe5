package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"stride/internal/result"
)

// Document is a result as JSON. Unlike a result.Run, it keeps fields that this release does not know.
type Document []byte

// Run decodes the document. An option that this release cannot read may be a later one's, and is set aside.
func (d Document) Run() (*result.Run, error) {
	var whole struct {
		result.Run
		Tests []struct {
			result.Test
			Spec map[string]json.RawMessage `json:"spec"`
		} `json:"tests"`
	}
	if err := json.Unmarshal(d, &whole); err != nil {
		return nil, fmt.Errorf("cannot read the result: %w", explainType(err))
	}
	whole.Run.Tests = make([]result.Test, 0, len(whole.Tests))
	for _, test := range whole.Tests {
		unknown := strings.Fields(test.UnknownOptions)
		for name, raw := range test.Spec {
			text := string(raw)
			_ = json.Unmarshal(raw, &text) // a number or a switch stays as it is written
			var err error
			test.Test.Spec, err = test.Test.Spec.Parse(name, text)
			if err != nil {
				unknown = append(unknown, name+"="+text)
			}
		}
		test.UnknownOptions = strings.Join(distinct(unknown), " ")
		whole.Run.Tests = append(whole.Run.Tests, test.Test)
	}
	return &whole.Run, nil
}

// explainType puts a value of the wrong type in JSON's terms.
func explainType(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	var wanted string
	switch wrong.Type.Kind() {
	case reflect.String:
		wanted = "text"
	case reflect.Bool:
		wanted = "true or false"
	case reflect.Slice:
		wanted = "a list"
	case reflect.Struct, reflect.Map:
		wanted = "keys with values"
	case reflect.Float64:
		wanted = "a number"
	default:
		wanted = "a whole number"
	}
	embeddedTypes := strings.NewReplacer("Run.", "", "Test.", "", "Traffic.", "")
	key := strings.ToLower(embeddedTypes.Replace(wrong.Field))
	return fmt.Errorf("%s holds a JSON %s, and should hold %s", cmp.Or(key, "the result"), wrong.Value, wanted)
}

// checked refuses a document that no release could read, and returns it with its date in the schema's form.
func (d Document) checked() (Document, error) {
	summary, err := d.Summary()
	if err != nil {
		d, err = d.withStandardDate()
		if err != nil {
			return nil, err
		}
		summary, err = d.Summary()
		if err != nil {
			return nil, err
		}
	}
	if summary.Status == result.Running {
		d, err = d.asInterrupted()
		if err != nil {
			return nil, err
		}
	}
	_, err = d.Run()
	return d, err
}

// Summary is what a listing shows of a run.
type Summary struct {
	ID      string         `json:"id"`
	Started time.Time      `json:"started"`
	Label   string         `json:"label,omitempty"`
	Status  result.Status  `json:"status"`
	Verdict result.Verdict `json:"verdict,omitempty"`
	Points  int            `json:"points"`
	Tests   []string       `json:"tests"`
	Hosts   []string       `json:"hosts"`
	Devices []string       `json:"devices"`

	// Failure is the first error of a failed run. Only Document.Summary sets it.
	Failure string `json:"-"`
	// Joined is set by Import where the history had the other end of the same perftest test.
	Joined bool `json:"-"`
	// Damage is set where the run's row could be read only in part. It wraps ErrDamaged.
	Damage error `json:"-"`

	// seq and stamp are those of the run's row.
	seq   int64
	stamp string
	// names holds, by kind, all that a filter finds the run by.
	names map[string][]string
}

// Summary checks that the document is a result, and reads only the fields that every release keeps.
func (d Document) Summary() (Summary, error) {
	var run struct {
		Schema, ID, Label string
		Started           time.Time
		Status            result.Status
		Verdict           result.Verdict
		Points            []struct{}
		Hosts             []struct {
			Name    string
			Devices []struct{ Name string }
		}
		Tests []struct {
			Name, Error string
			Spec        struct{ Verb, Measure, Pattern string }
		}
		Findings []struct{ ID, Message string }
	}
	err := explainType(json.Unmarshal(d, &run))
	switch {
	case run.Schema != result.Schema && strings.HasPrefix(run.Schema, "stride.result/"):
		return Summary{}, fmt.Errorf("a newer stride wrote it (%.40q, and this one knows %s); upgrade",
			run.Schema, result.Schema)
	case run.Schema != result.Schema:
		return Summary{}, fmt.Errorf("not a stride result: its schema is not %s", result.Schema)
	case err != nil:
		return Summary{}, err
	case run.ID == "" || run.Started.IsZero():
		return Summary{}, errors.New("a result needs an id and the time it started")
	}
	summary := Summary{
		ID:      run.ID,
		Started: run.Started,
		Label:   run.Label,
		Status:  run.Status,
		Verdict: run.Verdict,
		Points:  len(run.Points),
		Tests:   []string{},
		Hosts:   []string{},
		Devices: []string{},
	}
	var hosts, tests []string
	for _, host := range run.Hosts {
		short, _, _ := strings.Cut(host.Name, ".")
		summary.Hosts = append(summary.Hosts, host.Name)
		hosts = append(hosts, host.Name, short)
		for _, device := range host.Devices {
			summary.Devices = append(summary.Devices, device.Name)
		}
	}
	for _, test := range run.Tests {
		asked := test.Spec
		summary.Failure = cmp.Or(summary.Failure, test.Error)
		summary.Tests = append(summary.Tests, test.Name)
		verbAndMeasure := strings.TrimSpace(asked.Verb + " " + asked.Measure)
		tests = append(tests, test.Name, asked.Verb, asked.Measure, verbAndMeasure, asked.Pattern)
	}
	for _, finding := range run.Findings {
		if finding.ID == "run-failed" {
			summary.Failure = cmp.Or(summary.Failure, finding.Message)
		}
	}
	summary.Devices = distinct(summary.Devices)
	summary.names = map[string][]string{"test": distinct(tests), "host": distinct(hosts), "device": summary.Devices}
	return summary, nil
}

// distinct sorts names in place, and drops repeated and empty ones.
func distinct(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
