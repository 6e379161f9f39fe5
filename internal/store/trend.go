package store

import (
	"errors"
	"slices"

	"stride/internal/result"
)

// Trend loads the newest runs in the history that have a test and a host of the groups' runs.
func (s *Source) Trend(groups []Group, limit int) ([]*result.Run, error) {
	db, err := s.Open()
	if err != nil {
		return nil, err
	}
	defer db.Close()
	var runs []*result.Run
	loaded := map[string]bool{}
	for _, filter := range trendFilters(groups, limit) {
		found, err := db.List(filter)
		if err != nil {
			return runs, err
		}
		for _, summary := range found {
			if loaded[summary.ID] {
				continue
			}
			loaded[summary.ID] = true
			_, run, err := db.LoadRun(summary.ID)
			if errors.Is(err, ErrDamaged) {
				s.tellDamaged(err)
				continue
			}
			if err != nil {
				return runs, err
			}
			// A trend needs one figure of each point.
			run.Flows = nil
			for i := range run.Points {
				run.Points[i].Intervals = nil
				run.Points[i].Parts = nil
			}
			runs = append(runs, run)
		}
	}
	return runs, nil
}

func trendFilters(groups []Group, limit int) []Filter {
	var filters []Filter
	for _, group := range groups {
		for _, run := range group.Runs {
			filter := Filter{Limit: limit}
			if len(run.Hosts) > 0 {
				filter.Host = run.Hosts[len(run.Hosts)-1].Name
			}
			for _, test := range run.Tests {
				filter.Test = test.Name
				if !slices.Contains(filters, filter) {
					filters = append(filters, filter)
				}
			}
		}
	}
	return filters
}
