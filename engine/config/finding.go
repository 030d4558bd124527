package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Finding is one mistake in a channel file. It never holds a secret.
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

// Findings are sorted by file, line and column, and nil if all is well.
type Findings []Finding

// String returns the findings, one to a line.
func (f Findings) String() string {
	lines := make([]string, len(f))
	for i, finding := range f {
		lines[i] = finding.String()
	}
	return strings.Join(lines, "\n")
}

// sorted also drops repeats, which come from an anchor that is used twice.
func (f Findings) sorted() Findings {
	slices.SortFunc(f, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(f)
}

func fileFinding(file, format string, args ...any) Finding {
	return Finding{file, 1, 1, fmt.Sprintf(format, args...)}
}
