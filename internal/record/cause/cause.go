// Package cause groups error texts that differ only in their ids and numbers.
package cause

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxReasonBytes is how many bytes of a reason are used for its cause.
	MaxReasonBytes = 1000
	// maxLength is the length in bytes after which no more words are added to a cause.
	maxLength = 240
	// placeholder replaces each id or number.
	placeholder = "#"
	// noReason is the cause of an empty reason. An empty cause cannot be used, because in a filter it matches everything.
	noReason = "no reason given"
)

// Of returns a reason's cause. That is one line, in which # replaces each mail address and each
// word with a digit. An HTTP status, a SQLSTATE, an HL7 field and a number that is called a
// status or a code are kept, because they distinguish causes.
func Of(reason string) string {
	rest := strings.ToValidUTF8(reason[:min(len(reason), MaxReasonBytes)], "")
	var out []byte
	var gap, word, before string
	for rest != "" && len(out) < maxLength {
		gap, word, rest = nextWord(rest)
		if isVariable(word) && !isCode(before, word, rest) {
			// A time, an address or a list of any length becomes one placeholder.
			if before == placeholder && len(gap) <= 2 && strings.Trim(gap, " .,:/+") == "" {
				continue
			}
			word = placeholder
		}
		out = append(appendGap(out, gap), word...)
		before = word
	}
	if text := strings.TrimSpace(string(out)); text != "" {
		return text
	}
	return noReason
}

// appendGap appends the text between two words. Each run of spaces and unprintable characters becomes one space.
func appendGap(out []byte, gap string) []byte {
	for _, r := range gap {
		if r != ' ' && unicode.IsPrint(r) {
			out = utf8.AppendRune(out, r)
		} else if len(out) > 0 && out[len(out)-1] != ' ' {
			out = append(out, ' ')
		}
	}
	return out
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' }

// nextWord splits off the first word, which may be a mail address, and what comes before it.
func nextWord(text string) (gap, word, rest string) {
	gap, text = span(text, func(r rune) bool { return !inWord(r) })
	address, _ := span(text, func(r rune) bool { return inWord(r) || r == '.' || r == '+' || r == '@' })
	word = strings.TrimRight(address, ".+@")
	if !strings.Contains(word, "@") {
		word, _ = span(text, inWord)
	}
	return gap, word, text[len(word):]
}

// span splits text at the first character that doesn't fit.
func span(text string, fits func(rune) bool) (head, tail string) {
	tail = strings.TrimLeftFunc(text, fits)
	return text[:len(text)-len(tail)], tail
}

// isVariable reports whether a word is likely to differ between messages, as an id or a number does.
func isVariable(word string) bool {
	if !strings.ContainsAny(word, "0123456789@") {
		return false
	}
	switch strings.ToLower(word) {
	case "s3", "x509", "utf-8", "base64", "oauth2", "sha256", "md5", "hl7":
		return false
	}
	return !hl7Field.MatchString(word)
}

// hl7Field matches a field of a common HL7 segment. Other names could be ids, such as ORD-12.
var hl7Field = regexp.MustCompile(`^(MSH|EVN|PID|PD1|NK1|PV1|PV2|ORC|OBR|OBX|NTE|AL1|DG1|IN1|MRG|SCH|TXA|MSA)-\d\d?$`)

// isCode reports whether a word names a kind of failure, judging by the word before it and the text after it.
func isCode(before, word, after string) bool {
	if before == "SQLSTATE" {
		return true
	}
	number, err := strconv.Atoi(word)
	if err != nil || len(word) > 3 {
		return false
	}
	switch strings.ToLower(before) {
	case "status", "code", "http", "answered", "status_code", "statuscode":
		return true
	}
	name := http.StatusText(number)
	return name != "" && strings.HasPrefix(after, " "+name)
}
