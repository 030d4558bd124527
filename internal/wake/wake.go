// Package wake wakes a goroutine that waits on a channel.
package wake

// Signal wakes the goroutine that waits on c or, if none does, the next one that waits.
// It never blocks. c must have a buffer of one.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
