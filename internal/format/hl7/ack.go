package hl7

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"
)

// The paths that acknowledgements need.
var (
	controlIDPath       = MustPath("MSH-10")
	typePath            = MustPath("MSH-9.1")
	triggerPath         = MustPath("MSH-9.2")
	versionPath         = MustPath("MSH-12.1")
	acceptTypePath      = MustPath("MSH-15")
	applicationTypePath = MustPath("MSH-16")
	codePath            = MustPath("MSA-1")
	answeredPath        = MustPath("MSA-2")
)

// A Code is the MSA-1 of an acknowledgement.
type Code string

// The codes of the original mode, which begin with A, and of the enhanced mode's commit.
const (
	ApplicationAccept Code = "AA"
	ApplicationError  Code = "AE"
	ApplicationReject Code = "AR"
	CommitAccept      Code = "CA"
	CommitError       Code = "CE"
	CommitReject      Code = "CR"
)

// Codes returns all codes.
func Codes() []Code {
	return []Code{ApplicationAccept, ApplicationError, ApplicationReject, CommitAccept, CommitError, CommitReject}
}

// Accepts reports whether the code is one of success.
func (c Code) Accepts() bool { return c == ApplicationAccept || c == CommitAccept }

// Title returns the name of a code.
func (c Code) Title() string {
	return map[Code]string{
		ApplicationAccept: "Application Accept", ApplicationError: "Application Error", ApplicationReject: "Application Reject",
		CommitAccept: "Commit Accept", CommitError: "Commit Error", CommitReject: "Commit Reject",
	}[c]
}

// ControlID returns MSH-10, without surrounding spaces.
func (m *Message) ControlID() string { return strings.TrimSpace(m.Text(controlIDPath)) }

// IsAck reports whether the message is itself an acknowledgement.
func (m *Message) IsAck() bool { return m.Text(typePath) == "ACK" }

// Requests reports which acknowledgements MSH-15 and MSH-16 ask for after a success or a failure.
// In the original mode, where both are blank, that is the application's.
func (m *Message) Requests(success bool) (commit, application bool) {
	mode := func(p Path) string {
		// Senders put other things in these fields when they miscount. Such a value is treated as blank.
		text := strings.ToUpper(strings.TrimSpace(m.Text(p)))
		if slices.Contains([]string{"AL", "NE", "ER", "SU"}, text) {
			return text
		}
		return ""
	}
	asks := func(mode string) bool { return mode == "AL" || (mode == "SU" && success) || (mode == "ER" && !success) }
	accept := mode(acceptTypePath)
	own := mode(applicationTypePath)
	return asks(accept), asks(own) || accept+own == ""
}

// AsksForAck reports whether a receiver that accepts the message should say so.
func (m *Message) AsksForAck() bool {
	commit, application := m.Requests(true)
	return !m.IsAck() && (commit || application)
}

// maxAckText limits the text in an acknowledgement.
const maxAckText = 500

// Ack returns an acknowledgement of the message, in its delimiters and its charset. text explains a failure.
func (m *Message) Ack(code Code, text string, now time.Time) []byte {
	const idLength = 20 // the longest that old versions allow
	return m.AckWithID(rand.Text()[:idLength], code, text, now)
}

// AckWithID is [Message.Ack] with a given control id.
func (m *Message) AckWithID(id string, code Code, text string, now time.Time) []byte {
	field := func(number int) string {
		return m.raw(m.byName["MSH"][0], Path{Segment: "MSH"}.with(fieldLevel, number))
	}
	component := m.levels[componentLevel]
	version := m.Text(versionPath)
	messageType := "ACK"
	if trigger := m.descend(field(9), triggerPath, repeatLevel); trigger != "" {
		messageType += component + trigger
		if version >= "2.3.1" {
			messageType += component + "ACK"
		}
	}
	header := []string{
		"MSH", field(2), field(5), field(6), field(3), field(4), now.UTC().Format(digitsLayout + "-0700"), "",
		messageType, id, cmp.Or(field(11), "P"), field(12),
	}
	if declared := field(18); declared != "" {
		header = append(header, "", "", "", "", "", declared)
	}
	segments := [][]string{header, {"MSA", string(code), field(10)}}
	if text != "" {
		text = m.ackText(text)
		segments[1] = append(segments[1], text)
		if version >= "2.5" {
			segments = append(segments, []string{"ERR", "", "", "207" + component + "Application error" + component + "HL70357", "E", "", "", "", text})
		}
	}
	var out []byte
	for _, fields := range segments {
		out = append(out, strings.Join(fields, m.levels[fieldLevel])...)
		out = append(out, '\r')
	}
	if m.isDecoded {
		out, _ = m.charset.Encode(out) // all of its text was in that charset
	}
	return out
}

// ackText returns a reason as the bytes of a field. It replaces what the message cannot have.
func (m *Message) ackText(text string) string {
	text = strings.ToValidUTF8(text[:min(len(text), maxAckText)], "")
	raw, err := m.encode(text)
	if err == nil {
		raw, err = m.Escape(raw)
	}
	if err == nil {
		return raw
	}
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.Contains(strings.Join(m.levels[:], m.escape), string(r)) {
			return '?'
		}
		return r
	}, text)
}

// An Answer is what an acknowledgement says.
type Answer struct {
	Code Code
	// ControlID is that of the message which it answers.
	ControlID string
	// Text has MSA-3 and the ERR segments.
	Text string
}

// Answer reads the MSA segment of a reply. It returns false if there is none, or its code is not known.
func (m *Message) Answer() (Answer, bool) {
	a := Answer{Code: Code(strings.ToUpper(strings.TrimSpace(m.Text(codePath)))), ControlID: strings.TrimSpace(m.Text(answeredPath))}
	var texts []string
	add := func(path string) {
		p := MustPath(path)
		for raw := range m.matches(p) {
			if text := m.shown(raw, p); text != "" && len(texts) < maxAnswerTexts && !slices.Contains(texts, text) {
				texts = append(texts, text)
			}
		}
	}
	if !a.Code.Accepts() {
		// These are the text, the error before version 2.5, its location, its code, and two texts.
		for _, path := range []string{"MSA-3", "MSA-6", "ERR[*]-1", "ERR[*]-2", "ERR[*]-3", "ERR[*]-5", "ERR[*]-7", "ERR[*]-8"} {
			add(path)
		}
	}
	a.Text = strings.Join(texts, "; ")
	return a, slices.Contains(Codes(), a.Code)
}

const maxAnswerTexts = 20
