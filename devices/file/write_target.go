package file

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

const valuesAttribute = "user.sluice.values"

// A target is the file that a message is written to.
//
// Different values can give the same file. "{{ .a }}-{{ .b }}" gives x-y-z both
// for "x-y" and "z" and for "x" and "y-z". Some file systems also ignore letter
// case. So each file is labelled with the values that it was written for, and a
// message with other values is refused.
type target struct {
	path string
	// scope is a digest of the template and the path. A label from another
	// template, or from before the file was renamed, does not count.
	scope string
	// values is a digest of the placeholders' values, and is empty if there are none.
	values string
}

func newTarget(path string, literals, values []string) target {
	if len(values) == 0 {
		return target{path: path}
	}
	scope := sha256.Sum256(fmt.Appendf(nil, "%q %q", literals, strings.ToLower(path)))
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", values))
	return target{path, fmt.Sprintf("%x", scope[:8]), fmt.Sprintf("%x", digest[:12])}
}

// checkLabel fails if the file was written for other values. It reports whether the file has this target's label.
func (t target) checkLabel() (labelled bool, err error) {
	if t.values == "" {
		return true, nil
	}
	scope, values, _ := strings.Cut(attribute(t.path, valuesAttribute), " ")
	if scope == t.scope && values != t.values {
		return false, devices.Permanent(fmt.Errorf("%s was written for other values of the path's placeholders, which give the same file; "+
			"write + or / between placeholders, and note that the file system may ignore letter case", t.path))
	}
	return scope == t.scope, nil
}

// label marks a file as belonging to this target, if the file system has
// extended attributes.
func (t target) label(file *os.File) {
	if t.values != "" {
		_ = setAttribute(file, valuesAttribute, t.scope+" "+t.values)
	}
}
