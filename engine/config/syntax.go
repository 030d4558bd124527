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
	quoteBraces = "YAML reads {{ as its own braces; " + quoteIt + ", as in '{{ .id }}'"
)

var (
	// cronPattern is narrow, since what it matches is quoted, and a password may begin with a star too.
	cronPattern = regexp.MustCompile(`^(\*[\d*/,-]*( +[\d*/,?-]+){2}( +(?i:[\d*/,?-]|[a-z]{3}\b)*(?i:[\d*?]|[a-z]{3}\b)){2}|` +
		`@(hourly|daily|midnight|weekly|monthly|yearly|annually|every +[\d.dhms]+))`)
	// starPattern ends at the last star that begins a value.
	starPattern = regexp.MustCompile(`^(.*[:-]\s)?\s*\*`)
	// bareBracesPattern ends at the first {{ that stands outside of quotes and comments.
	bareBracesPattern = regexp.MustCompile(`^(?:[^'"#]|'[^']*'|"[^"]*")*?\{\{`)
)

// lineAdvice knows the commonest mistakes by the line at which the parser stopped.
// It returns where the mistake begins.
func (d *decoder) lineAdvice(syntax *yaml.LoadError) (advice string, mark yaml.Mark) {
	mark = syntax.Mark
	line := d.line(mark.Line)
	column := min(max(mark.Column-1, 0), len(line))
	if star := starPattern.FindString(string(line[:column])); star != "" && strings.Contains(syntax.ContextMsg, "alias") {
		// */5 passes for an alias, so the parser stops only at the star after it.
		mark.Column = utf8.RuneCountInString(star)
		column = mark.Column - 1
	}
	before, rest := string(line[:column]), string(line[column:])
	switch cron := cronPattern.FindString(rest); {
	case strings.HasPrefix(rest, "\t"):
		return useSpaces, mark
	case cron != "":
		return "YAML reads a leading " + cron[:1] + " as its own; put the schedule in quotes, as in '" + cron + "'", mark
	case strings.Contains(syntax.ContextMsg, "alias"):
		return "YAML reads a leading * as an alias; " + quoteIt, mark
	}
	// A {{ within a plain value is a mistake only among brackets, where the parser stops at it.
	if head, found := strings.CutSuffix(bareBracesPattern.FindString(string(line)), "{{"); found && len(head) <= len(before) {
		if lead := strings.TrimSpace(head); head == before || lead == "" || strings.ContainsAny(lead[len(lead)-1:], ":-,[") && lead != head {
			mark.Column = utf8.RuneCountInString(head) + 1
			return quoteBraces, mark
		}
	}
	return "", mark
}

func (d *decoder) syntaxFinding(err error) Finding {
	file, data := d.file, d.data
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fileFinding(file, "invalid YAML: %v", err)
	}
	if syntax.Stage == yaml.ReaderStage {
		// The reader knows an offset only.
		before := data[:min(syntax.Mark.Index, len(data))]
		line := bytes.TrimPrefix(before[bytes.LastIndexByte(before, '\n')+1:], []byte("\uFEFF"))
		return Finding{file, bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(line) + 1,
			"this is a control character, or is not UTF-8; remove it, or save the file as UTF-8"}
	}
	advice, mark := d.lineAdvice(syntax)
	if advice == "" {
		var atStart bool
		if advice, atStart = syntaxAdvice(syntax.ContextMsg + ": " + syntax.Message); atStart {
			mark = syntax.ContextMark
		}
	}
	return Finding{file, max(mark.Line, 1), max(mark.Column, 1), "invalid YAML: " + cmp.Or(advice, syntax.Message)}
}

// syntaxAdvice rewords the parser's commonest complaints. atStart is set if the
// mistake lies where the construct began, not where the parser noticed it.
func syntaxAdvice(complaint string) (advice string, atStart bool) {
	has := func(part string) bool { return strings.Contains(complaint, part) }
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
		return "a comma or a closing bracket is missing; or, if this is jq, a {{ }} template or a ${NAME} among brackets, " + quoteIt, false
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
