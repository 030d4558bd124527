package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/sandbox/lookup"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// A scopeFile is a library or a table of one channel.
type scopeFile struct {
	path relativePath
	// table is the table's name, and is empty for a library.
	table string
	// content is nil if a finding says why the file cannot be used.
	content *sharedFile
}

// readScopeFiles reads the channel's tables and then its libraries, and parses none of them.
func (f *channelFile) readScopeFiles() {
	for _, name := range slices.Sorted(maps.Keys(f.head.Tables)) {
		t := f.head.Tables[name]
		at := path{"tables", name}
		file := scopeFile{path: t.File, table: name}
		if !f.findings.skipped.overlaps(at) && t.Validate() == nil && name != "" {
			file.content = f.readShared(at, t.File, maxTableFile)
		}
		f.scopeFiles = append(f.scopeFiles, file)
	}
	for i, name := range f.head.Import {
		content := f.readShared(path{"import", strconv.Itoa(i)}, name, f.loader.maxFileSize())
		f.scopeFiles = append(f.scopeFiles, scopeFile{path: name, content: content})
	}
}

// buildScope returns what the channel's programs share. It returns false if a library
// cannot be used, because each call of its definitions would be one more finding.
func (f *channelFile) buildScope() (scope query.Scope, ok bool) {
	scope = query.Scope{Namespaces: f.head.Namespaces, Tables: lookup.Tables{}}
	var inputs string
	for _, file := range f.scopeFiles {
		if file.table != "" {
			scope.Tables[file.table] = f.parseTable(file)
			inputs += fmt.Sprintf("%q %q ", file.table, scope.Tables[file.table].Columns())
			continue
		}
		if file.content == nil {
			return scope, false
		}
		inputs += fmt.Sprintf("%x ", file.content.digest)
		library, compiled := f.shared.libraries[inputs]
		if !compiled {
			var findings Findings
			library, findings = importLibrary(scope, file.content)
			if findings != nil {
				f.findings.add(findings...)
				return scope, false
			}
			f.shared.libraries[inputs] = library
		}
		scope.Library = library
	}
	return scope, true
}

// parseTable returns an empty table if the file has a finding, so that the programs can still be checked.
func (f *channelFile) parseTable(file scopeFile) *lookup.Table {
	if file.content == nil {
		return new(lookup.Table)
	}
	parsed := f.shared.table(file.content, f.head.Tables[file.table])
	if parsed.table == nil {
		f.findings.add(parsed.finding)
		return new(lookup.Table)
	}
	return parsed.table
}

// referencePattern matches a line up to a reference such as ${NAME}, unless that is in a comment.
var referencePattern = regexp.MustCompile(`(?m)^[^#\n]*?(\$\{(?:secret:|instance\.|[A-Z][A-Z0-9_]*(?:\}|:-)))`)

// importLibrary returns the library of scope with the definitions of a file added.
func importLibrary(scope query.Scope, file *sharedFile) (query.Library, Findings) {
	decoded, err := formats.Decode(file.data, "")
	if err != nil {
		return query.Library{}, Findings{fileFinding(file.name, "the file is not text in UTF-8; save it in that charset")}
	}
	text := plainText(decoded)
	if match := referencePattern.FindStringSubmatchIndex(text); match != nil {
		const advice = "${…} is not filled in within a library; pass the value to the definition as an argument"
		return query.Library{}, Findings{findingAtOffset(file.name, text, match[2], advice)}
	}
	scope, err = scope.Import(text)
	if err == nil {
		return scope.Library, nil
	}
	offset := 0
	if sourceErr, ok := errors.AsType[*query.SourceError](err); ok {
		offset = sourceErr.Offset
	}
	return query.Library{}, Findings{findingAtOffset(file.name, text, offset, err.Error())}
}

func findingAtOffset(file, text string, offset int, message string) Finding {
	before := text[:min(offset, len(text))]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return Finding{File: file, Line: strings.Count(before, "\n") + 1, Column: utf8.RuneCountInString(line) + 1, Message: message}
}

// describeScopeFiles returns a comment with the version of each library and table, or "" if there are none.
func (f *channelFile) describeScopeFiles() string {
	var text strings.Builder
	for _, file := range f.scopeFiles {
		fmt.Fprintf(&text, "# Loaded with %q, version %.8x.\n", file.path, file.content.digest)
	}
	return text.String()
}
