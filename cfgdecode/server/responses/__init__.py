"""OpenAI's Responses API: `request` reads its items as a chat, and `reply` writes its items."""
