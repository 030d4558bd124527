package repository

// IsSourceFault reports whether the message only tells of something that its
// source could not take in, such as a file that is too large. It never had a body.
func (s Summary) IsSourceFault() bool {
	return s.Erased && s.Size == 0 && s.Source != "" && s.Device == s.Source
}
