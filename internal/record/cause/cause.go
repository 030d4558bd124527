// Package cause groups error texts that differ only in their ids, numbers and names.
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
	// Placeholder replaces each id, number or name.
	Placeholder = "#"
	// noReason is the cause of an empty reason. An empty cause cannot be used, because in a filter it matches everything.
	noReason = "no reason given"
)

// Of returns a reason's cause. That is one line, in which # replaces each mail address, each word with a
// digit, and the name of a customer or the like. An HTTP status, a SQLSTATE, an HL7 field, a number that is
// called a status or a code, and the address of a partner that answered are kept, because they distinguish causes.
func Of(reason string) string {
	rest := maskNames(strings.ToValidUTF8(reason[:min(len(reason), MaxReasonBytes)], ""))
	var out []byte
	var gap, word, before string
	if host := answeringHost.FindString(rest); host != "" {
		out = append(out, host...)
		rest = rest[len(host):]
		before = "answered"
	}
	for rest != "" && len(out) < maxLength {
		gap, word, rest = nextWord(rest)
		if isVariable(word) && !isCode(before, word, rest) {
			// A time, an address or a list of any length becomes one placeholder.
			if before == Placeholder && len(gap) <= 2 && strings.Trim(gap, " .,:/+") == "" {
				continue
			}
			word = Placeholder
		}
		out = append(appendGap(out, gap), word...)
		before = word
	}
	if text := strings.TrimSpace(string(out)); text != "" {
		return text
	}
	return noReason
}

// answeringHost matches the start of a reason that names a partner by its host, or by its host and port.
var answeringHost = regexp.MustCompile(`^(?:[\w-]+(?:\.[\w-]+)+(?::\d+)?|(?:[\w-]+|\[[[:xdigit:]:.]+\]):\d+) answered\b`)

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
	if name == "" {
		return false
	}
	switch strings.ToLower(before) {
	case "", "error", "returned", "responded", "replied":
		// With a word after it, the number may count something.
		if number >= http.StatusBadRequest && (after == "" || after[0] == ':') {
			return true
		}
	}
	return strings.HasPrefix(after, " "+name)
}
