// Package cause tells which errors are the same but for their ids and numbers.
package cause

import (
	"net/http"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// Reads is how many bytes of a reason count towards its cause.
	Reads = 1000
	// longest is the length in bytes at which a cause stops taking words.
	longest = 240
	// blank stands for what was folded out.
	blank = "#"
	// unstated is the cause of an empty reason, since an empty cause filters nothing.
	unstated = "no reason given"
)

// Of returns a reason's cause: one line, in which # stands for each mail
// address and each word with a digit. An HTTP status, a SQLSTATE and a number
// that is called a status or a code stay, since they tell causes apart.
func Of(reason string) string {
	rest := strings.ToValidUTF8(reason[:min(len(reason), Reads)], "")
	var out []byte
	var gap, word, before string
	for rest != "" && len(out) < longest {
		gap, word, rest = nextWord(rest)
		if varies(word) && !isCode(before, word, rest) {
			// A time, an address or a list of any length is one blank.
			if before == blank && len(gap) <= 2 && strings.Trim(gap, " .,:/+") == "" {
				continue
			}
			word = blank
		}
		out, before = append(appendGap(out, gap), word...), word
	}
	if text := strings.TrimSpace(string(out)); text != "" {
		return text
	}
	return unstated
}

// appendGap makes one space of each run of spaces and unprintable characters.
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
	if word = strings.TrimRight(address, ".+@"); !strings.Contains(word, "@") {
		word, _ = span(text, inWord)
	}
	return gap, word, text[len(word):]
}

// span splits text at the first character that doesn't fit.
func span(text string, fits func(rune) bool) (head, tail string) {
	tail = strings.TrimLeftFunc(text, fits)
	return text[:len(text)-len(tail)], tail
}

func varies(word string) bool {
	if !strings.ContainsAny(word, "0123456789@") {
		return false
	}
	switch strings.ToLower(word) {
	case "s3", "x509", "utf-8", "base64", "oauth2", "sha256", "md5":
		return false
	}
	return true
}

// isCode reports whether a word names a kind of failure, going by the word before it and the text after it.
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
