package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"

	"github.com/sluice-engine/sluice/engine/cases"
	"github.com/sluice-engine/sluice/engine/rehearsal"
)

type testCommand struct {
	Paths []string       `arg:"" name:"path" default:"." help:"Test files, channel files or folders (the current folder)."`
	Only  *regexp.Regexp `name:"run" placeholder:"PATTERN" help:"Run only the tests with a name that this regular expression matches."`
	JUnit string         `name:"junit" placeholder:"FILE" help:"Also write the results to this file, as JUnit XML."`
	messageFlags
	loadFlags
}

func (c *testCommand) Run(p *process) error {
	if err := c.checkMaxBody(); err != nil {
		return err
	}
	runner := cases.Runner{Loader: c.loader(p), Only: c.Only, Options: rehearsal.Options{MaxBody: c.MaxBody, MaxHops: int(c.MaxHops)}}
	for _, path := range c.Paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			runner.Folders = append(runner.Folders, path)
		}
	}
	var reports []cases.Report
	var passed, failed, findings int
	add := func(report cases.Report) {
		fmt.Fprint(p.stdout, report)
		reports = append(reports, report)
		findings += len(report.Findings)
		for _, result := range report.Results {
			if result.Failures == nil {
				passed++
			} else {
				failed++
			}
		}
	}
	files, missing := runner.Loader.TestFiles(c.Paths...)
	for i, finding := range missing {
		add(cases.Report{File: finding.File, Findings: missing[i : i+1]})
	}
	for _, file := range files {
		add(runner.Run(context.Background(), file))
	}

	fmt.Fprintf(p.stdout, "%d passed, %d failed", passed, failed)
	if findings > 0 {
		fmt.Fprint(p.stdout, "; the findings above kept tests from running")
	}
	fmt.Fprintln(p.stdout)
	if err := c.writeJUnit(reports); err != nil {
		return fmt.Errorf("cannot write --junit: %w", err)
	}
	switch {
	case failed+findings > 0:
		return errReported
	case passed == 0:
		return fmt.Errorf("no test has a name that --run %q matches", c.Only)
	}
	return nil
}

func (c *testCommand) writeJUnit(reports []cases.Report) error {
	if c.JUnit == "" {
		return nil
	}
	text, err := cases.JUnit(reports)
	if err != nil {
		return err
	}
	return os.WriteFile(c.JUnit, text, 0o666)
}
