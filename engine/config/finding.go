package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice-engine/sluice/internal/redact"
)

// A Finding is one mistake in a channel file. It never contains a secret.
type Finding struct {
	File string `json:"file"`
	// Line and Column count from 1. Both are 1 when the whole file is meant.
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
}

// String returns "file:line:column: message".
func (f Finding) String() string {
	return fmt.Sprintf("%s:%d:%d: %s", f.File, f.Line, f.Column, f.Message)
}

// Findings are sorted by file, line and column. A valid file has nil Findings.
type Findings []Finding

// String returns the findings, one to a line.
func (f Findings) String() string {
	lines := make([]string, len(f))
	for i, finding := range f {
		lines[i] = finding.String()
	}
	return strings.Join(lines, "\n")
}

// sorted sorts f in place and drops duplicates, which come from an anchor that is used twice.
func (f Findings) sorted() Findings {
	slices.SortFunc(f, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(f)
}

func fileFinding(file, format string, args ...any) Finding {
	return Finding{File: file, Line: 1, Column: 1, Message: fmt.Sprintf(format, args...)}
}

// A reporter collects the findings of one file.
type reporter struct {
	file string
	list Findings
	// skipped has the settings of the current device that could not be decoded or that contain
	// a placeholder. No rule is checked on them, so that one mistake gives one finding.
	skipped pathSet
}

func (r *reporter) add(findings ...Finding) { r.list = append(r.list, findings...) }

func (r *reporter) count() int { return len(r.list) }

// at returns a finding at the position of n. Unless p is empty, its message begins with p.
func (r *reporter) at(n *yaml.Node, p path, format string, args ...any) Finding {
	message := fmt.Sprintf(format, args...)
	if len(p) > 0 {
		message = p.String() + ": " + message
	}
	return Finding{File: r.file, Line: n.Line, Column: n.Column, Message: message}
}

// report adds a finding at n, about the setting at p if p is not empty.
func (r *reporter) report(n *yaml.Node, p path, format string, args ...any) {
	r.add(r.at(n, p, format, args...))
}

// reportFile adds a finding about the whole file.
func (r *reporter) reportFile(format string, args ...any) {
	r.add(fileFinding(r.file, format, args...))
}

// reject reports that the setting at p could not be decoded, and skips all rules on it.
func (r *reporter) reject(n *yaml.Node, p path, format string, args ...any) {
	r.skipped.add(p)
	r.report(n, p, format, args...)
}

// redacted returns the findings, sorted and with their secrets redacted.
func (r *reporter) redacted(redactor *redact.Redactor) Findings {
	for i := range r.list {
		r.list[i].Message = redactor.String(r.list[i].Message)
	}
	return r.list.sorted()
}
