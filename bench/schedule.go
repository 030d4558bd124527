package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// quickLimit is the time by which the rounds of a quick run must end. It leaves a margin below 5 minutes.
const quickLimit = 280 * time.Second

// runCase runs a case, closes what it has opened, and returns how long that took.
func (r *rig) runCase(ctx context.Context, c benchCase, progress io.Writer) (time.Duration, error) {
	began := time.Now()
	if err := errors.Join(c.run(ctx, r), r.cleanUpTo(0)); err != nil {
		return 0, fmt.Errorf("%s: %w", c.name, err)
	}
	took := time.Since(began)
	fmt.Fprintf(progress, "%s took %s\n", c.name, took.Round(time.Second))
	return took, nil
}

// runFull runs one case after another, each with all of its rounds.
func (r *rig) runFull(ctx context.Context, cases []benchCase, progress io.Writer) error {
	for _, c := range cases {
		if _, err := r.runCase(ctx, c, progress); err != nil {
			return err
		}
	}
	return nil
}

// runQuick runs the first round of every case, then the second of every case, and so on. It leaves out a later
// round that would end after [quickLimit], if it took as long as the one before. So a slow machine runs fewer
// rounds, and the earlier cases of the list get what time is left.
func (r *rig) runQuick(ctx context.Context, cases []benchCase, progress io.Writer) error {
	deadline := time.Now().Add(quickLimit)
	took := make([]time.Duration, len(cases))
	reports := make([][]*report, len(cases))
	for round := range r.rounds {
		for i, c := range cases {
			if round > 0 && (c.once || time.Until(deadline) < took[i]) {
				continue
			}
			turn := *r
			turn.report = newReport()
			turn.firstRound = round
			if !c.once {
				turn.rounds = 1
			}
			var err error
			took[i], err = turn.runCase(ctx, c, progress)
			if err != nil {
				return err
			}
			reports[i] = append(reports[i], turn.report)
		}
	}
	for i, c := range cases {
		r.report.addMedians(reports[i])
		if !c.once && len(reports[i]) < r.rounds {
			r.report.Setup["rounds of "+c.name] = fmt.Sprint(len(reports[i]))
		}
	}
	return nil
}
