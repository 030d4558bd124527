package file

import "time"

// timing holds the times and limits of a file-read device that depend on where its folder is.
type timing struct {
	poll, settle time.Duration
	// minSettle applies whatever the settings are, and also to a file with a marker.
	minSettle time.Duration
	// claimFiles is the most files in one claim.
	claimFiles int
	// rechecksPerRound bounds the checks of stored files in one round, so that new files do not wait for them.
	rechecksPerRound int
}

// remoteRecheckInterval sets the average rate of checks of stored remote files. Each takes a round trip.
const remoteRecheckInterval = 100 * time.Millisecond

func timingOf(c ReadConfig) timing {
	t := timing{poll: time.Second, settle: 5 * time.Second, claimFiles: maxClaimFiles, rechecksPerRound: 10_000}
	folder := parseLocation(c.Folder)
	if folder.isRemote() {
		t.poll = 10 * time.Second
		t.claimFiles = maxRemoteClaimFiles
	}
	switch folder.scheme {
	case schemeSFTP:
		// Only time separates a stalled upload from a complete one.
		t.settle = time.Minute
	case schemeS3:
		// The next upload with this name must get a later time, or the two could share a source id.
		t.minSettle = time.Second
	}
	if c.Poll != nil {
		t.poll = *c.Poll
	}
	if c.Settle != nil {
		t.settle = *c.Settle
	}
	if folder.isRemote() {
		t.rechecksPerRound = max(int(t.poll/remoteRecheckInterval), 1)
	}
	return t
}
