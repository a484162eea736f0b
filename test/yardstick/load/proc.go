package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"time"
)

const tick = 10 * time.Millisecond // USER_HZ is 100 on Linux

// cpuTime is the user and system time of pid and of its children, such as PostgreSQL's sessions.
func cpuTime(pid int) (d time.Duration) {
	b, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0
	}
	for _, f := range bytes.Fields(b[bytes.LastIndexByte(b, ')')+1:])[11:15] {
		d += time.Duration(number(f)) * tick
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", pid))
	for child := range bytes.FieldsSeq(children) {
		d += cpuTime(number(child))
	}
	return d
}

func rssKiB(pid int) int { return status(pid, "VmRSS:") }

func status(pid int, key string) int {
	b, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return number([]byte(strings.TrimSpace(string(after(b, "\n"+key)))))
}
