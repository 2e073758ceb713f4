"""Memory evidence: was an entry written, accessible, read and cited, and did it matter?"""
