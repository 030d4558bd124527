package devices

import "errors"

// marks say what kind of failure an error is.
type marks uint8

const (
	permanent marks = 1 << iota
	doubtful
	transient
	unanswered
)

// A markedError has its own marks and those of the error that it wraps.
type markedError struct {
	error
	marks marks
}

func (e markedError) Unwrap() error { return e.error }

func mark(err error, added marks) error {
	if err == nil {
		return nil
	}
	return markedError{err, added | marksOf(err)}
}

func marksOf(err error) marks {
	marked, _ := errors.AsType[markedError](err)
	return marked.marks
}

// Permanent marks err as one that trying again cannot mend. It overrules the other marks.
func Permanent(err error) error { return mark(err, permanent) }

// Doubtful marks err as one that the message or the partner may have caused, such as HTTP's 404 or 500.
// The message keeps its place, and is errored only once another message has shown that the partner works.
func Doubtful(err error) error { return mark(err, doubtful) }

// Transient marks err as one that often goes away by itself.
// The message gets three tries if the device has no retry policy.
func Transient(err error) error { return mark(err, transient) }

// Unanswered marks err as a time-out or a lost connection after a request was sent, so that the
// partner may have acted on it. Such a failure is doubtful and transient. Its tries grow further
// apart, no later message overtakes it, and [Message.Unanswered] is set in those tries.
func Unanswered(err error) error { return mark(err, unanswered|doubtful|transient) }

// IsPermanent reports whether err, or an error it wraps, came from [Permanent].
func IsPermanent(err error) bool { return marksOf(err)&permanent != 0 }

// IsDoubtful reports whether err, or an error it wraps, came from [Doubtful] or [Unanswered], and not from [Permanent].
func IsDoubtful(err error) bool { return marksOf(err)&(doubtful|permanent) == doubtful }
