package config

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

const (
	quoteIt     = "put the whole value in single quotes"
	useSpaces   = "indent with spaces, not tabs"
	quoteBraces = "YAML reads {{ as the start of a mapping; " + quoteIt + ", as in '{{ .id }}'"
)

var (
	// cronPattern is strict, because the finding quotes what it matches, and a password may begin with a star too.
	cronPattern = regexp.MustCompile(`^(\*[\d*/,-]*( +[\d*/,?-]+){2}( +(?i:[\d*/,?-]|[a-z]{3}\b)*(?i:[\d*?]|[a-z]{3}\b)){2}|` +
		`@(hourly|daily|midnight|weekly|monthly|yearly|annually|every +[\d.dhms]+))`)
	// starPattern ends at the last star that begins a value.
	starPattern = regexp.MustCompile(`^(.*[:-]\s)?\s*\*`)
	// bareBracesPattern ends at the first {{ outside of quotes and comments.
	bareBracesPattern = regexp.MustCompile(`^(?:[^'"#]|'[^']*'|"[^"]*")*?\{\{`)
)

// lineAdvice recognizes the most common mistakes from the line where the parser stopped.
// It returns the advice, or "", and the position where the mistake begins.
func (d *document) lineAdvice(syntax *yaml.LoadError) (advice string, mark yaml.Mark) {
	mark = syntax.Mark
	line := d.line(mark.Line)
	column := min(max(mark.Column-1, 0), len(line))
	inAlias := strings.Contains(syntax.ContextMsg, "alias")
	star := starPattern.FindString(string(line[:column]))
	if star != "" && inAlias {
		// The parser accepts */5 as an alias, so it stops only at the next star.
		mark.Column = utf8.RuneCountInString(star)
		column = mark.Column - 1
	}
	before := string(line[:column])
	rest := string(line[column:])
	cron := cronPattern.FindString(rest)
	switch {
	case strings.HasPrefix(rest, "\t"):
		return useSpaces, mark
	case cron != "":
		return "YAML gives a leading " + cron[:1] + " a special meaning; put the schedule in quotes, as in '" + cron + "'", mark
	case inAlias:
		return "YAML reads a leading * as an alias; " + quoteIt, mark
	}
	head, found := strings.CutSuffix(bareBracesPattern.FindString(string(line)), "{{")
	if !found || len(head) > len(before) {
		return "", mark
	}
	// A {{ is a mistake at the start of a value. Later in an unquoted value it is a mistake
	// only inside brackets, and then the parser stops exactly at it.
	if head == before || valueStartsAfter(head) {
		mark.Column = utf8.RuneCountInString(head) + 1
		return quoteBraces, mark
	}
	return "", mark
}

// valueStartsAfter reports whether a new value begins after head, the start of a line.
func valueStartsAfter(head string) bool {
	trimmed := strings.TrimSpace(head)
	if trimmed == "" {
		return true
	}
	return trimmed != head && strings.ContainsAny(trimmed[len(trimmed)-1:], ":-,[")
}

func (d *document) syntaxFinding(err error) Finding {
	file, data := d.findings.file, d.data
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fileFinding(file, "invalid YAML: %v", err)
	}
	if syntax.Stage == yaml.ReaderStage {
		// At this stage the error has only a byte offset.
		before := data[:min(syntax.Mark.Index, len(data))]
		line := bytes.TrimPrefix(before[bytes.LastIndexByte(before, '\n')+1:], []byte("\uFEFF"))
		return Finding{
			File:    file,
			Line:    bytes.Count(before, []byte("\n")) + 1,
			Column:  utf8.RuneCount(line) + 1,
			Message: "this is a control character, or is not UTF-8; remove it, or save the file as UTF-8",
		}
	}
	advice, mark := d.lineAdvice(syntax)
	if advice == "" {
		var atStart bool
		advice, atStart = syntaxAdvice(syntax.ContextMsg + ": " + syntax.Message)
		if atStart {
			mark = syntax.ContextMark
		}
	}
	message := "invalid YAML: " + cmp.Or(advice, syntax.Message)
	return Finding{File: file, Line: max(mark.Line, 1), Column: max(mark.Column, 1), Message: message}
}

// syntaxAdvice rewords the parser's most common errors. atStart is set if the
// mistake is where the construct began, and not where the parser noticed it.
func syntaxAdvice(message string) (advice string, atStart bool) {
	has := func(part string) bool { return strings.Contains(message, part) }
	switch {
	case has("tab character"):
		return useSpaces, false
	case has("cannot start any token"):
		return "YAML cannot begin a value or a key with this character; " + quoteIt, false
	case has("mapping values are not allowed"):
		return `this ":" cannot begin a mapping; check the indentation, or, if it is part of jq or text, ` + quoteIt, false
	case has("expected key"), has("expected '-' indicator"), has("expected <document start>"):
		return "check the indentation; or, if this is jq or a {{ }} template that begins with {, [ or a quote, " + quoteIt, false
	case has("expected ',' or"):
		return "a comma or a closing bracket is missing; or, if this is jq, a {{ }} template or a ${NAME} inside brackets, " + quoteIt, false
	case has("block scalar") && has("expected comment or line break"):
		return "| and > begin a block on the next line; if this is jq, " + quoteIt, true
	case has("quoted scalar") && has("escape"):
		return "a backslash between double quotes begins an escape; use single quotes instead", false
	case has("quoted scalar"):
		return "this quote is never closed", true
	case has("could not find expected ':'"):
		return `write "key: value", with a space after the colon`, true
	case has("unknown anchor"):
		// The name is left out, as it may be a password that begins with a star.
		return "no anchor above has this name; if the * is part of the value, " + quoteIt, false
	case has("max depth"):
		return "it is nested too deeply", false
	}
	return "", false
}
